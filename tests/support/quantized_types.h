#pragma once

#include <vector>

#include "ingot/device.h"
#include "ingot/dtype.h"

namespace ingot::testing {

std::vector<DType> quantized_types();

/// All of them, unless the driver is emulated and so compiles slowly. Then those that between them
/// have every kind of code, zero, alignment and order of columns.
std::vector<DType> quantized_types_for(const Device& device);

/// `values` in that type, or where it is only read, random blocks of about their size. Either way,
/// `values` become what the blocks hold.
std::vector<std::byte> blocks_like(DType dtype, std::vector<float>& values);

}  // namespace ingot::testing
