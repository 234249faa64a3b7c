#pragma once

#include <cstddef>

#include "ingot/dtype.h"

namespace ingot {

/// Converts stored floating-point elements, which need not be aligned, to f32.
void widen(DType dtype, const std::byte* source, float* destination, size_t count);

/// Rounds f32 values to the nearest stored ones, ties to even.
void narrow(DType dtype, const float* source, std::byte* destination, size_t count);

}  // namespace ingot
