#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "device/cpu/cpu_backend.h"

// How CPU kernels read and write tensors: a run at a time, in f32, whatever the storage.

namespace ingot {

/// Elements to a run: several such arrays stay in the first-level cache.
constexpr size_t run_length = 1024;

/// Indices to a thread at a time, for tasks of this many elements. Less work than this costs more
/// to hand over than to do.
constexpr size_t grain_for(size_t elements_per_task) {
  return std::max<size_t>(1, 8192 / std::max<size_t>(1, elements_per_task));
}

template <typename Element>
Element* elements(const Binding& binding) {
  return reinterpret_cast<Element*>(host_address(binding));
}

/// Moves the start of a binding on, for a kernel that hands a part of its work to another.
inline void skip_elements(Binding& binding, size_t count) {
  binding.offset_bytes += size_of(binding.dtype, static_cast<int64_t>(count));
}

void copy_floats(const Binding& source, size_t index, size_t count, float* destination,
                 size_t stride = 1);

/// The tensor's own memory where that is f32, else a copy in `scratch`.
const float* load_floats(const Binding& source, size_t index, size_t count, Scratch& scratch,
                         size_t stride = 1);

/// Where to compute what `store_floats` is then given: the tensor's own memory where that is f32.
float* room_for(const Binding& destination, size_t index, size_t count, Scratch& scratch);

void store_floats(const Binding& destination, size_t index, size_t count, const float* values,
                  size_t stride = 1);

/// A stretch of one row of a four-dimensional shape.
struct Run {
  using Four = std::array<uint32_t, 4>;

  Four position;
  size_t count;
  Scratch& scratch;

  size_t index(const Four& strides) const {
    size_t sum = 0;
    for (size_t i = 0; i < 4; ++i) sum += size_t{position[i]} * strides[i];
    return sum;
  }

  const float* load(const Binding& x, const Four& strides = {0, 0, 0, 1}) const {
    return load_floats(x, index(strides), count, scratch, strides[3]);
  }

  void store(const Binding& y, const float* values, const Four& strides = {0, 0, 0, 1}) const {
    store_floats(y, index(strides), count, values, strides[3]);
  }
};

template <typename Task>
void for_each_run(ThreadPool& threads, const Run::Four& shape, const Task& task) {
  const size_t runs_per_row = (shape[3] + run_length - 1) / run_length;
  const size_t run_count = size_t{shape[0]} * shape[1] * shape[2] * runs_per_row;
  const size_t grain = grain_for(std::min<size_t>(shape[3], run_length));
  threads.for_each(run_count, grain, [&](size_t index, Scratch& scratch) {
    const auto row = static_cast<uint32_t>(index / runs_per_row);
    const auto column = static_cast<uint32_t>(index % runs_per_row * run_length);
    const uint32_t plane = row / shape[2];
    task(Run{{plane / shape[1], plane % shape[1], row % shape[2], column},
             std::min<size_t>(run_length, shape[3] - column),
             scratch});
  });
}

/// Over `count` contiguous elements.
template <typename Task>
void for_each_flat_run(ThreadPool& threads, uint32_t count, const Task& task) {
  for_each_run(threads, {1, 1, 1, count}, task);
}

}  // namespace ingot
