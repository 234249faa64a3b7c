#pragma once

#include <cstddef>

#include "ingot/dtype.h"

// Loops that a compiler does not vectorise by itself, in the widest instructions of this CPU.

namespace ingot::simd {

/// Values that lie next to each other, in f32, bf16 or f16.
struct Row {
  Row() = default;
  Row(DType type, std::byte* first) : dtype(type), data(first) {}
  // NOLINTNEXTLINE(google-explicit-constructor): an array of floats is a row as it stands.
  Row(const float* values) : data(reinterpret_cast<std::byte*>(const_cast<float*>(values))) {}

  DType dtype = DType::f32;
  std::byte* data = nullptr;  ///< Null for one that is absent.
};

void widen(DType dtype, const std::byte* source, float* destination, size_t count);
void narrow(DType dtype, const float* source, std::byte* destination, size_t count);

float sum(Row x, size_t count);
float dot(const float* a, const float* b, size_t count);

/// At least the lowest finite float, so that subtracting it from -inf gives no NaN.
float finite_maximum(Row x, size_t count);

/// Returns the sum of exp(x - shift), and writes those to `y` unless that is null. It may be `x`.
float exp_shifted(Row x, float shift, float* y, size_t count);

/// Writes SiLU of `gate`, times `up` unless that is null, to `y`, which may be either.
void gate_by_silu(const float* gate, const float* up, float* y, size_t count);

}  // namespace ingot::simd
