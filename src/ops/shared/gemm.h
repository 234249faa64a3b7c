#pragma once

#include <cstddef>

#include "device/cpu/thread_pool.h"
#include "ingot/dtype.h"

namespace ingot {

/// `rows` x `depth` elements in host memory. One of the two strides is 1.
struct HostMatrix {
  const std::byte* data;
  DType dtype;
  size_t rows;
  size_t depth;
  size_t row_stride;
  size_t depth_stride;

  static HostMatrix of_floats(const float* values, size_t rows, size_t depth) {
    return {reinterpret_cast<const std::byte*>(values), DType::f32, rows, depth, depth, 1};
  }

  HostMatrix transposed() const { return {data, dtype, depth, rows, depth_stride, row_stride}; }

  const std::byte* at(size_t row, size_t along) const {
    return data + (row * row_stride + along * depth_stride) * size_of(dtype);
  }

  HostMatrix some_rows(size_t first, size_t count) const {
    return {at(first, 0), dtype, count, depth, row_stride, depth_stride};
  }
};

/// Writes the dot product of each row of `a` with each of `b` to the dense `c`, `[a.rows, b.rows]`,
/// on this thread. It is fastest for a few hundred rows of each.
void multiply_on_host(const HostMatrix& a, const HostMatrix& b, float* c, Scratch& scratch);

}  // namespace ingot
