#pragma once

#include "ingot/device.h"

namespace ingot {

/// The TILE of the cooperative-matrix kernels that suit this device and type, or 0 if none do.
/// The first call checks one product, and warns if the driver gets it wrong.
int cooperative_tile(const Device& device, DType dtype);

/// Most kernels on cooperative matrices fit 32 KiB of shared memory. This is for the others.
inline bool has_48_kib(const Device& device) {
  return device.info().shared_memory_bytes >= 48 << 10;
}

}  // namespace ingot
