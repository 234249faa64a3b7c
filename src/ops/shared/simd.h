#pragma once

#include <cstddef>

#include "ingot/dtype.h"

// Loops that a compiler does not vectorise by itself, in the widest instructions of this CPU.

namespace ingot::simd {

void widen(DType dtype, const std::byte* source, float* destination, size_t count);
void narrow(DType dtype, const float* source, std::byte* destination, size_t count);

float sum(const float* x, size_t count);
float dot(const float* a, const float* b, size_t count);

/// At least the lowest finite float, so that subtracting it from -inf gives no NaN.
float finite_maximum(const float* x, size_t count);

/// Writes exp(x - shift) to `y`, which may be `x`, and returns the sum.
float exp_shifted(const float* x, float shift, float* y, size_t count);

/// Writes SiLU of `gate`, times `up` unless that is null, to `y`, which may be either.
void gate_by_silu(const float* gate, const float* up, float* y, size_t count);

}  // namespace ingot::simd
