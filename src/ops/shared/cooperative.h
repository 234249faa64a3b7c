#pragma once

#include "ingot/device.h"

namespace ingot {

/// The TILE of the cooperative-matrix kernels that suit this device and type, or 0 if none do.
inline int cooperative_tile(const DeviceInfo& info, DType dtype) {
  if (size_of(dtype) != 2) return 0;
  const int tile = dtype == DType::bf16 ? info.bf16_matrix_tile : info.f16_matrix_tile;
  const bool is_gpu_shape =
      tile == 16 && info.subgroup_size == 32 && info.shared_memory_bytes >= 48 << 10;
  // Lavapipe's, with which these kernels are tested where there is no GPU.
  const bool is_test_shape = tile == 8 && info.subgroup_size == 8 && dtype == DType::f16;
  return is_gpu_shape || is_test_shape ? tile : 0;
}

}  // namespace ingot
