#pragma once

// A block of 16 rows of each K-quant, times TILES tiles of digits. Codes go into the products as
// they are stored, and the sums within a block are exact.

#include "ops/quantized/digits.cuh"

/// A lane's sums for a tile: two columns of one row, and of the row eight further down.
using Sums = float[TILES][4];

__device__ inline void multiply_codes(int (&sums)[4], const uint (&a)[4], uint b0, uint b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%10,%10,%10,%10};"
      : "=r"(sums[0]), "=r"(sums[1]), "=r"(sums[2]), "=r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1), "r"(0));
}

__device__ inline void multiply_signed_codes(int (&sums)[4], const uint (&a)[2], uint b) {
  asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%7,%7,%7,%7};"
      : "=r"(sums[0]), "=r"(sums[1]), "=r"(sums[2]), "=r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(b), "r"(0));
}

__device__ inline float column_scale(uint4 extras, uint i) {
  return __uint_as_float(i % 2 == 0 ? extras.z : extras.w);
}

// In `add`, `staged` has 16 rows of a block, which start `offsets` bytes into those of this lane's
// two rows, and `input` is the lane's first pack of the block's digits. core/blocks.h has the
// layouts.

struct q4_k {
  static constexpr uint block_bytes = 144;
  static constexpr uint copied_packs = 9;
  static constexpr digits::Staging staging = digits::q4_k_staging;
  static constexpr uint row_packs = staging.row_packs;

  __device__ static void add(Sums& sums, const uint4* staged, const uint (&)[2],
                             const uint4* input) {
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

    int totals[TILES][4] = {};
#pragma unroll
    for (uint part = 0; part < 4; ++part) {
      uint nibbles[4];
      load_matrices<false>(nibbles, staged + lane() % 16 * row_packs + 1 + 2 * part + lane() / 16);
      uint codes[2][4];
#pragma unroll
      for (uint i = 0; i < 8; ++i) codes[i / 4][i % 4] = nibbles[i % 4] >> (i / 4 * 4) & 0x0F0F0F0F;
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

struct q6_k {
  static constexpr uint block_bytes = 210;
  static constexpr uint copied_packs = 14;
  static constexpr digits::Staging staging = digits::q6_k_staging;
  static constexpr uint row_packs = staging.row_packs;

  __device__ static void add(Sums& sums, const uint4* staged, const uint (&offsets)[2],
                             const uint4* input) {
    // A block starts at any even byte.
    const auto word = [&](uint row, uint index) {
      const uint* words =
          reinterpret_cast<const uint*>(staged + (lane() / 4 + 8 * row) * row_packs) +
          offsets[row] / 4 + index;
      return __funnelshift_r(words[0], words[1], 8 * offsets[row]);
    };

    int totals[TILES][4] = {};
#pragma unroll
    for (uint part = 0; part < 4; ++part) {
      // Four times each weight's code less its zero, which needs no sign to be extended.
      uint codes[4][2];
      int scales[4][2];
#pragma unroll
      for (uint row = 0; row < 2; ++row) {
        const uint four_scales = word(row, 48 + part);
#pragma unroll
        for (uint group = 0; group < 4; ++group) {
          const uint nibbles = word(row, part / 2 * 16 + 4 * group + lane() % 4);
          const uint tops = word(row, 32 + part / 2 * 8 + group % 2 * 4 + lane() % 4);
          codes[group][row] = (((part % 2 == 0 ? nibbles << 2 : nibbles >> 2) & 0x3C3C3C3C) |
                               (tops << (6 - part % 2 * 4 - group / 2 * 2) & 0xC0C0C0C0)) ^
                              0x80808080;
          scales[group][row] = static_cast<int8_t>(four_scales >> (8 * group));
        }
      }
#pragma unroll
      for (uint tile = 0; tile < TILES; ++tile) {
        const uint4 right = input[tile * digits::tile_packs + 32 * part];
#pragma unroll
        for (uint group = 0; group < 4; ++group) {
          int products[4];
          multiply_signed_codes(products, codes[group], word_of(right, group));
#pragma unroll
          for (uint i = 0; i < 4; ++i) totals[tile][i] += products[i] * scales[group][i / 2];
        }
      }
    }

    const float steps[2] = {widen_f16(word(0, 52) & 0xFFFF) / 4,
                            widen_f16(word(1, 52) & 0xFFFF) / 4};
#pragma unroll
    for (uint tile = 0; tile < TILES; ++tile) {
      const uint4 extras = input[tile * digits::tile_packs + 128];
#pragma unroll
      for (uint i = 0; i < 4; ++i) {
        sums[tile][i] +=
            column_scale(extras, i) * (steps[i / 2] * static_cast<float>(totals[tile][i]));
      }
    }
  }
};
