#pragma once

// The formats whose groups of 32 have unsigned codes, a scale and a minimum.

#include "ops/quantized/block_sums.cuh"

__device__ inline void multiply_codes(int (&sums)[4], const uint (&a)[4], uint b0, uint b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%10,%10,%10,%10};"
      : "=r"(sums[0]), "=r"(sums[1]), "=r"(sums[2]), "=r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1), "r"(0));
}

template <typename Format>
struct Lowered : Format {
  using Format::row_packs;
  static constexpr bool has_fifth_bits = Format::block_bytes > 144;

  __device__ static void add(Sums& sums, const uint4* staged, uint /*offset*/, const uint4* input) {
    uint scales[2][2];
    uint minimums[4];
    uint steps[2];
#pragma unroll
    for (uint row = 0; row < 2; ++row) {
      const uint4 head = staged[(lane() / 4 + 8 * row) * row_packs];
      steps[row] = head.x;
      scales[row][0] = head.y & 0x3F3F3F3F;
      scales[row][1] = (head.w & 0x0F0F0F0F) | (head.y >> 2 & 0x30303030);
      const uint four = lane() % 4 < 2 ? head.z & 0x3F3F3F3F
                                       : (head.w >> 4 & 0x0F0F0F0F) | (head.z >> 2 & 0x30303030);
      // A byte below 0x64 is the f16 that is 1,024 more.
      const uint raised = __byte_perm(four, 0x64646464, lane() % 2 == 0 ? 0x4140 : 0x4342);
      asm("sub.f16x2 %0, %1, %2;" : "=r"(minimums[row]) : "r"(raised), "r"(0x64006400));
      minimums[row + 2] = minimums[row];
    }

    const uint4* const own = staged + lane() % 16 * row_packs + lane() / 16;
    uint fifth_bits[4];
    if constexpr (has_fifth_bits) load_matrices<false>(fifth_bits, own + 1);
    int totals[TILES][4] = {};
#pragma unroll
    for (uint part = 0; part < 4; ++part) {
      uint nibbles[4];
      load_matrices<false>(nibbles, own + (has_fifth_bits ? 3 : 1) + 2 * part);
      uint codes[2][4];
#pragma unroll
      for (uint i = 0; i < 8; ++i) {
        uint& four = codes[i / 4][i % 4] = nibbles[i % 4] >> (i / 4 * 4) & 0x0F0F0F0F;
        if constexpr (has_fifth_bits)
          four |= moved(fifth_bits[i % 4], 2 * part + i / 4, 4) & 0x10101010;
      }
#pragma unroll
      for (uint tile = 0; tile < TILES; ++tile) {
        const uint4 right = input[tile * digits::tile_packs + 32 * part];
#pragma unroll
        for (uint half = 0; half < 2; ++half) {
          int products[4];
          multiply_codes(products, codes[half], word_of(right, 2 * half),
                         word_of(right, 2 * half + 1));
#pragma unroll
          for (uint i = 0; i < 4; ++i) {
            totals[tile][i] += products[i] * int(__byte_perm(scales[i / 2][part / 2], 0,
                                                             0x4440 + part % 2 * 2 + half));
          }
        }
      }
    }

#pragma unroll
    for (uint tile = 0; tile < TILES; ++tile) {
      const uint4 extras = input[tile * digits::tile_packs + 128];
      float lowered[4] = {};
      f16::multiply_add(lowered, minimums, extras.x, extras.y);
#pragma unroll
      for (uint i = 0; i < 4; ++i) {
        const float product =
            widen_f16(steps[i / 2] & 0xFFFF) * static_cast<float>(totals[tile][i]) -
            widen_f16(steps[i / 2] >> 16) * lowered[i];
        sums[tile][i] += column_scale(extras, i) * product;
      }
    }
  }
};

using q4_k = Lowered<BlockFormat<144, digits::q4_k_staging>>;
using q5_k = Lowered<BlockFormat<176, digits::q5_k_staging>>;
