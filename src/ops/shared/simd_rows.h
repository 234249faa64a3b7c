#pragma once

#include <hwy/cache_control.h>

#include <array>
#include <limits>

#include "ops/shared/host_memory.h"
#include "ops/shared/simd.h"

// The CPU's passes over the rows of a softmax, a loss or a norm. They read and write the tensors'
// own type. A result may be the very same memory as an input.

namespace ingot::simd {

/// Rows that start `stride` elements apart.
struct Rows {
  Rows() = default;
  Rows(Row first, size_t distance) : dtype(first.dtype), data(first.data), stride(distance) {}

  Row operator[](size_t row) const { return {dtype, data + row * stride * size_of(dtype)}; }

  DType dtype = DType::f32;
  std::byte* data = nullptr;  ///< Null for rows that are absent.
  size_t stride = 0;
};

inline Rows rows_at(const Binding& tensor, size_t index, size_t stride) {
  if (!tensor.present()) return {};
  return {{tensor.dtype, host_address(tensor) + index * size_of(tensor.dtype)}, stride};
}

/// Neighbouring rows that go through each pass together. One short row would leave the processor
/// waiting for each of its sums in turn.
struct Batch {
  static constexpr size_t max_count = 16;

  Rows of(const Binding& tensor, size_t stride) const {
    return rows_at(tensor, first * stride, stride);
  }

  size_t first;
  size_t count;
  size_t width;
  bool bypasses_cache;  ///< For the result, which saves reading its memory before it is written.
};

template <typename Value>
using ByRow = std::array<Value, Batch::max_count>;

/// All the rows of a launch.
struct Batches {
  /// A result of this size and its inputs outgrow the last cache of most processors.
  static constexpr size_t least_bypassing_bytes = size_t{16} << 20;
  static constexpr size_t elements_per_batch = 4096;

  /// `result` is one that nothing in the launch touches again.
  Batches(size_t rows, size_t columns, const Binding& result = {})
      : row_count(rows),
        width(columns),
        bypasses_cache(result.present() &&
                       rows * columns * size_of(result.dtype) >= least_bypassing_bytes) {}

  /// Calls `task(batch, scratch)` for the rows of one of `part_count` equal parts.
  template <typename Task>
  void run_part(size_t part, size_t part_count, Scratch& scratch, const Task& task) const {
    const size_t most =
        std::clamp<size_t>(elements_per_batch / std::max<size_t>(width, 1), 1, Batch::max_count);
    const size_t end = (part + 1) * row_count / part_count;
    Batch batch{part * row_count / part_count, 0, width, bypasses_cache};
    for (; batch.first < end; batch.first += batch.count) {
      const Scratch::Scope scope(scratch);
      batch.count = std::min({most, end - batch.first, period - batch.first % period});
      task(batch, scratch);
    }
    if (batch.bypasses_cache) hwy::FlushStream();
  }

  /// Threads take long stretches of rows, which the processor fetches ahead, but several each.
  template <typename Task>
  void run(ThreadPool& threads, const Task& task) const {
    const size_t part_count = std::min((row_count + grain_for(width) - 1) / grain_for(width),
                                       16 * static_cast<size_t>(threads.thread_count()));
    threads.for_each(part_count, 1, [&](size_t part, Scratch& scratch) {
      run_part(part, part_count, scratch, task);
    });
  }

  size_t row_count;
  size_t width;
  bool bypasses_cache;
  size_t period = std::numeric_limits<size_t>::max();  ///< No batch crosses a multiple of it.
};

/// As `finite_maximum`.
ByRow<float> finite_maxima(const Batch& batch, Rows x);

/// As `exp_shifted`. The rows of `y` lie next to each other.
ByRow<float> exp_shifted(const Batch& batch, Rows x, const ByRow<float>& shifts, float* y);

/// (x - shift) * factor + offset, or the same with the exponential of that difference.
struct Mapping {
  float shift;
  float factor;
  float offset;
};

void map_rows(const Batch& batch, Rows x, const ByRow<Mapping>& mappings, Rows y,
              bool is_exponential = false);

struct SoftmaxGradient {
  Rows y;
  Rows dy;
  Rows dx;
  float scale;
  bool is_logarithmic;
};

void differentiate_softmax(const Batch& batch, const SoftmaxGradient& gradient);

struct Norm {
  Rows x;
  const float* weight;
  float* statistics;  ///< Each row's mean, and the inverse of its deviation.
  bool is_centered;
};

/// Also writes the statistics. `bias` may be null.
void normalise(const Batch& batch, const Norm& norm, float epsilon, const float* bias, Rows y);

struct NormGradient {
  Rows dy;
  Rows dsum;  ///< Added to the result, if present.
  Rows dx;
  float* sums;  ///< Unless null, gains the weight's gradient, and after it the bias's.
};

void differentiate_norm(const Batch& batch, const Norm& norm, const NormGradient& gradient);

}  // namespace ingot::simd
