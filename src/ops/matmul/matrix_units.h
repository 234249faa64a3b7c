#pragma once

#include "ingot/device.h"

namespace ingot {

struct MatrixShape {
  int height = 0;  ///< 0 where no kernel suits the device's.
  int width = 0;
  int depth = 0;

  bool operator==(const MatrixShape&) const = default;
};

MatrixShape matrix_shape(const DeviceInfo& device, DType dtype);

/// Whether plain products of this type run on cooperative matrices. The first call checks one, and
/// warns if the driver gets it wrong.
bool has_matrix_units(const Device& device, DType dtype);

/// The TILE of the other kernels on cooperative matrices, which need cubic ones; or 0.
int cooperative_tile(const Device& device, DType dtype);

/// Most kernels on cooperative matrices fit 32 KiB of shared memory. This is for the others.
inline bool has_48_kib(const Device& device) {
  return device.info().shared_memory_bytes >= 48 << 10;
}

}  // namespace ingot
