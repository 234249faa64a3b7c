#pragma once

#include "ops/shared/host_memory.h"
#include "ops/shared/simd.h"

// The CPU's passes over one row of a softmax, a loss or a norm. They read and write the tensors'
// own type. A result may be the very same memory as an input.

namespace ingot::simd {

inline Row row_at(const Binding& tensor, size_t index) {
  if (!tensor.present()) return {};
  return {tensor.dtype, host_address(tensor) + index * size_of(tensor.dtype)};
}

/// Threads take long stretches of rows, which the processor fetches ahead, but several each.
template <typename Task>
void for_each_row(ThreadPool& threads, size_t row_count, size_t width, const Task& task) {
  const size_t share = row_count / (16 * static_cast<size_t>(threads.thread_count()));
  threads.for_each(row_count, std::max(grain_for(width), share), task);
}

/// f(x - shift) * factor + offset, where f is the exponential or nothing.
struct Mapping {
  float shift = 0;
  bool is_exponential = false;
  float factor = 1;
  float offset = 0;
};

void map_row(Row x, const Mapping& mapping, Row y, size_t count);

struct SoftmaxGradient {
  Row y;
  Row dy;
  Row dx;
  float scale;
  bool is_logarithmic;
};

void differentiate_softmax(const SoftmaxGradient& row, size_t count);

struct NormRow {
  Row x;
  const float* weight;
  float mean;
  float scale;
};

/// The sum of the squared distances from `mean`.
float spread_of(Row x, float mean, size_t count);

/// `bias` may be null.
void normalise(const NormRow& row, const float* bias, Row y, size_t count);

struct NormGradient {
  Row dy;
  Row dsum;  ///< Added to the result, if present.
  Row dx;
  float* sums;  ///< Unless null, gains the weight's gradient, and after it the bias's.
  bool is_centered;
};

void differentiate_norm(const NormRow& row, const NormGradient& gradient, size_t count);

}  // namespace ingot::simd
