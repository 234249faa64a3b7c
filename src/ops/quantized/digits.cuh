#pragma once

#include "ops/quantized/digits.h"
#include "ops/shared/tensor_cores.cuh"

namespace digits = ingot::digits;

template <typename Element>
constexpr uint digit_count_of = sizeof(Element) == 4 ? digits::wide_count : digits::narrow_count;

__device__ inline float sum_over_warp(float value) {
#pragma unroll
  for (uint step = 16; step > 0; step /= 2) value += __shfl_xor_sync(whole_warp, value, step);
  return value;
}

__device__ inline float widen(f32 value) { return value; }
__device__ inline float widen(bf16 value) { return __uint_as_float(uint{value.bits} << 16); }
__device__ inline float widen(f16 value) { return widen_f16(value.bits); }

__device__ inline void narrow(f32& place, float value) { place = value; }
template <typename Element>
__device__ void narrow(Element& place, float value) {
  place.bits = static_cast<uint16_t>(Element::pack(value, 0));
}
