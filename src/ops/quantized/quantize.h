#pragma once

#include <cstddef>

#include "ingot/dtype.h"

namespace ingot {

/// Rounds `count` values, which make whole blocks, to a quantized type, on this thread.
/// False if one is not finite, or too large for 16-bit scales.
bool quantize(DType dtype, const float* values, std::byte* destination, size_t count);

}  // namespace ingot
