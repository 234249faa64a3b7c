#pragma once

// The formats whose weights are a signed code, times a signed multiple for each group, times a
// step. A code or a multiple of few bits lies at the top of its byte, where no sign needs
// extending, and the step makes up for that.

#include "ops/quantized/block_sums.cuh"

__device__ inline void multiply_signed(int (&sums)[4], const uint (&a)[2], uint b) {
  asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%7,%7,%7,%7};"
      : "=r"(sums[0]), "=r"(sums[1]), "=r"(sums[2]), "=r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(b), "r"(0));
}

__device__ inline void add_signed(int (&sums)[4], const uint (&a)[4], uint b0, uint b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/// Each of the four low nibbles of `selector` picks a byte of the two words. One with its top bit
/// set gets that byte's sign in every bit.
__device__ inline uint pick_bytes_or_signs(uint low, uint high, uint selector) {
  uint picked;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(selector));
  return picked;
}

/// As a product, because the units that move bits are the busier ones.
__device__ inline int signed_byte(uint word, uint index) {
  return __dp4a(static_cast<int>(word), 1 << 8 * index, 0);
}

/// Four multiples from their low four bits and their top two, which are at the bottom of each byte.
__device__ inline uint six_bit_multiples(uint lows, uint tops) {
  return ((lows << 2 & 0x3C3C3C3C) | (tops << 6 & 0xC0C0C0C0)) ^ 0x80808080;
}

/// The words of a staged block.
template <typename Format>
struct Words {
  const uint* first;
  uint shift;

  __device__ Words(const uint4* staged, uint offset, uint row)
      : first(reinterpret_cast<const uint*>(staged + (lane() / 4 + 8 * row) * Format::row_packs) +
              offset / 4),
        shift(8 * offset) {}

  __device__ uint operator[](uint index) const {
    return Format::alignment % 4 == 0 ? first[index]
                                      : __funnelshift_r(first[index], first[index + 1], shift);
  }
};

__device__ inline void add_totals(Sums& sums, const int (&totals)[TILES][4], float2 steps,
                                  const uint4* input) {
#pragma unroll
  for (uint tile = 0; tile < TILES; ++tile) {
    const uint4 extras = input[tile * digits::tile_packs + 128];
#pragma unroll
    for (uint i = 0; i < 4; ++i) {
      sums[tile][i] += column_scale(extras, i) *
                       ((i < 2 ? steps.x : steps.y) * static_cast<float>(totals[tile][i]));
    }
  }
}

/// For groups of 16, four of which are a part. `Format::codes` gives this lane's four of a group.
template <typename Format>
struct ShortGroups : Format {
  __device__ static void add(Sums& sums, const uint4* staged, uint offset, const uint4* input) {
    const Words<Format> rows[2] = {{staged, offset, 0}, {staged, offset, 1}};
    int totals[TILES][4] = {};
#pragma unroll
    for (uint part = 0; part < 4; ++part) {
      uint codes[4][2];
      int multiples[4][2];
#pragma unroll
      for (uint row = 0; row < 2; ++row) {
        const uint four = Format::multiples(rows[row], part);
#pragma unroll
        for (uint group = 0; group < 4; ++group) {
          codes[group][row] = Format::codes(rows[row], part, group);
          multiples[group][row] = signed_byte(four, group);
        }
      }
#pragma unroll
      for (uint tile = 0; tile < TILES; ++tile) {
        const uint4 right = input[tile * digits::tile_packs + 32 * part];
#pragma unroll
        for (uint group = 0; group < 4; ++group) {
          int products[4];
          multiply_signed(products, codes[group], word_of(right, group));
#pragma unroll
          for (uint i = 0; i < 4; ++i) totals[tile][i] += products[i] * multiples[group][i / 2];
        }
      }
    }
    add_totals(sums, totals, {Format::step(rows[0]), Format::step(rows[1])}, input);
  }
};

struct Q3K : BlockFormat<110, digits::q3_k_staging> {
  __device__ static uint codes(Words<Q3K> words, uint part, uint group) {
    const uint pairs = words[8 + part / 2 * 8 + group % 2 * 4 + lane() % 4];
    const uint thirds = words[group % 2 * 4 + lane() % 4];
    return (moved(pairs, part % 2 * 4 + group / 2 * 2, 5) & 0x60606060) |
           (~moved(thirds, 2 * part + group / 2, 7) & 0x80808080);
  }
  __device__ static uint multiples(Words<Q3K> words, uint part) {
    return six_bit_multiples(words[24 + part % 2] >> part / 2 * 4, words[26] >> 2 * part);
  }
  __device__ static float step(Words<Q3K> words) { return widen_f16(words[27] & 0xFFFF) / 128; }
};
using q3_k = ShortGroups<Q3K>;

struct Q6K : BlockFormat<210, digits::q6_k_staging> {
  __device__ static uint codes(Words<Q6K> words, uint part, uint group) {
    const uint nibbles = words[part / 2 * 16 + 4 * group + lane() % 4];
    const uint tops = words[32 + part / 2 * 8 + group % 2 * 4 + lane() % 4];
    return ((moved(nibbles, part % 2 * 4, 2) & 0x3C3C3C3C) |
            (moved(tops, part % 2 * 4 + group / 2 * 2, 6) & 0xC0C0C0C0)) ^
           0x80808080;
  }
  __device__ static uint multiples(Words<Q6K> words, uint part) { return words[48 + part]; }
  __device__ static float step(Words<Q6K> words) { return widen_f16(words[52] & 0xFFFF) / 4; }
};
using q6_k = ShortGroups<Q6K>;

struct iq4_xs : BlockFormat<136, digits::iq4_xs_staging> {
  // The level of each of four nibbles is the sum of two bytes, which the tensor cores add. The
  // first table has the negative levels, and gives -1 for the others. The second has one more than
  // those others, and gives 0 for the negative ones.
  __device__ static uint below(uint nibbles) {
    return pick_bytes_or_signs(0xBFAD9881, 0xF6EADDCF, nibbles);
  }
  __device__ static uint above(uint flipped) {
    return pick_bytes_or_signs(0x271A0E02, 0x725A4636, flipped);
  }

  __device__ static void add(Sums& sums, const uint4* staged, uint offset, const uint4* input) {
    const Words<iq4_xs> rows[2] = {{staged, offset, 0}, {staged, offset, 1}};
    uint multiples[2][2];  // Of the even groups, and of the odd ones.
#pragma unroll
    for (uint row = 0; row < 2; ++row) {
      const uint tops = __byte_perm(rows[row][0], rows[row][0] >> 4, 0x7362);
#pragma unroll
      for (uint odd = 0; odd < 2; ++odd)
        multiples[row][odd] = six_bit_multiples(rows[row][1] >> 4 * odd, tops >> 2 * odd);
    }

    int totals[TILES][4] = {};
#pragma unroll
    for (uint group = 0; group < 8; ++group) {
      uint codes[2][4];
#pragma unroll
      for (uint i = 0; i < 4; ++i) {
        const uint nibbles = reinterpret_cast<const uint16_t*>(rows[i % 2].first + 2 + 4 * group +
                                                               lane() % 4)[i / 2];
        codes[0][i] = below(nibbles);
        codes[1][i] = above(nibbles ^ 0x8888);
      }
#pragma unroll
      for (uint tile = 0; tile < TILES; ++tile) {
        // Nibbles take turns between the halves of a group, so the inputs do too.
        const uint4 right = input[tile * digits::tile_packs + group / 2 * 32];
        const uint first = word_of(right, group % 2 * 2);
        const uint second = word_of(right, group % 2 * 2 + 1);
        int products[4] = {};
#pragma unroll
        for (const auto& term : codes)
          add_signed(products, term, __byte_perm(first, second, 0x5140),
                     __byte_perm(first, second, 0x7362));
#pragma unroll
        for (uint i = 0; i < 4; ++i)
          totals[tile][i] += products[i] * signed_byte(multiples[i / 2][group % 2], group / 2);
      }
    }
    add_totals(sums, totals,
               {widen_f16(rows[0][0] & 0xFFFF) / 4, widen_f16(rows[1][0] & 0xFFFF) / 4}, input);
  }
};
