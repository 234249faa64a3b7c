#pragma once

// One-instruction conversions of 16-bit pairs, the first value in the low half. Every CUDA kernel
// has them, without the seconds that cuda_fp16.h adds to its compilation.

#if __CUDA_ARCH__ >= 800
__device__ inline unsigned pack_bf16_pair(float low, float high) {
  unsigned bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
}

__device__ inline unsigned pack_f16_pair(float low, float high) {
  unsigned bits;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
}
#else
// Turing has no bf16, and converts f16 one at a time.
__device__ inline unsigned round_to_bf16(float value) {
  const unsigned bits = __float_as_uint(value);
  return isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

__device__ inline unsigned pack_bf16_pair(float low, float high) {
  return round_to_bf16(low) | round_to_bf16(high) << 16;
}

__device__ inline unsigned pack_f16_pair(float low, float high) {
  unsigned bits;
  asm("{.reg .b16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
      : "=r"(bits)
      : "f"(low), "f"(high));
  return bits;
}
#endif

__device__ inline float widen_f16(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

/// Needs compute capability 8.9.
__device__ inline unsigned short pack_fp8_pair(float low, float high) {
  unsigned short bits;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(high), "f"(low));
  return bits;
}
