#pragma once

#include <cstddef>

#include "ingot/dtype.h"

namespace ingot {

/// Whether `quantize` writes this type. The others are only read.
bool can_quantize(DType dtype);

/// Rounds `count` values, which make whole blocks, to a quantized type, on this thread.
/// `importance`, if given, says how much each one's squared error counts.
/// False if one is not finite, or too large for 16-bit scales.
bool quantize(DType dtype, const float* values, std::byte* destination, size_t count,
              const float* importance = nullptr);

}  // namespace ingot
