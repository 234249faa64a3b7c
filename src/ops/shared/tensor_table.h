#pragma once

#include <cstdint>

namespace ingot::kernels {

/// Many f32 tensors for one CUDA launch, passed by value within the 4 KiB that parameters have.
/// Each group takes one chunk of one entry.
struct TensorTable {
  static constexpr uint32_t capacity = 80;
  static constexpr uint32_t chunk_length = 8192;

  // NOLINTBEGIN(modernize-avoid-c-arrays): device code has no std::array.
  float* arrays[capacity][4];
  uint32_t sizes[capacity];
  uint32_t group_ends[capacity];
  float settings[capacity];
  // NOLINTEND(modernize-avoid-c-arrays)
  uint32_t count;
};

}  // namespace ingot::kernels
