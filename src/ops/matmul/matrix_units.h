#pragma once

#include "ingot/device.h"

namespace ingot {

/// The TILE of the cooperative-matrix kernels that suit this device and type, or 0 if none do.
/// The first call checks one product, and warns if the driver gets it wrong.
int cooperative_tile(const Device& device, DType dtype);

}  // namespace ingot
