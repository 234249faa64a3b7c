#pragma once

#include "core/block_format.h"

// The formats that store their codes, and so have evenly spaced levels.

namespace ingot::blocks {

struct Q80 : Format<DType::q8_0, 8, 32, false> {
  Half scale;
  uint8_t centred[32];  ///< `code - zero`, in two's complement.
};

// In the next four, byte i of `nibbles` has code i in its low half and code i + 16 in its high one.
// Bit i of `fifth_bits` tops code i. `offset` is the negative of the minimum.

struct Q40 : Format<DType::q4_0, 4, 32, false> {
  Half scale;
  uint8_t nibbles[16];
};

struct Q41 : Format<DType::q4_1, 4, 32, true> {
  Half scale;
  Half offset;
  uint8_t nibbles[16];
};

struct Q50 : Format<DType::q5_0, 5, 32, false> {
  Half scale;
  uint8_t fifth_bits[4];
  uint8_t nibbles[16];
};

struct Q51 : Format<DType::q5_1, 5, 32, true> {
  Half scale;
  Half offset;
  uint8_t fifth_bits[4];
  uint8_t nibbles[16];
};

// In the next two, scales and minimums are 6-bit multiples of their steps. `factors` has the first
// four scales, then the first four minimums, a byte each. The last four of each keep their top two
// bits above those, and their low nibbles in the last four bytes, scales below minimums.
// Each 32 bytes of `nibbles` hold one group in their low halves and the next in their high ones.

struct Q4K : Format<DType::q4_k, 4, 32, true> {
  Half scale_step;
  Half minimum_step;
  uint8_t factors[12];
  uint8_t nibbles[128];
};

struct Q5K : Format<DType::q5_k, 5, 32, true> {
  Half scale_step;
  Half minimum_step;
  uint8_t factors[12];
  uint8_t fifth_bits[32];  ///< Bit g of byte i tops code i of group g.
  uint8_t nibbles[128];
};

/// Each half of the block has 64 bytes of `nibbles`, with codes i and i + 64 in byte i, and 32 of
/// `top_bits`, with two bits of each of codes i, i + 32, i + 64 and i + 96 in byte i.
struct Q6K : Format<DType::q6_k, 6, 16, false> {
  uint8_t nibbles[128];
  uint8_t top_bits[64];
  int8_t scales[16];
  Half scale_step;
};

// In the next three, each half of the block has 32 bytes of `pairs`, with two bits of each of codes
// i, i + 32, i + 64 and i + 96 in byte i.

struct Q2K : Format<DType::q2_k, 2, 16, true> {
  uint8_t factors[16];  ///< Multiples of the steps: the scale's below the minimum's.
  uint8_t pairs[64];
  Half scale_step;
  Half minimum_step;
};

struct Q3K : Format<DType::q3_k, 3, 16, false> {
  uint8_t third_bits[32];  ///< Bit g of byte i tops code 32 g + i.
  uint8_t pairs[64];
  uint8_t low_multiples[8];  ///< Those of groups i and i + 8 in byte i.
  uint8_t top_multiples[4];  ///< Those of groups i, i + 4, i + 8 and i + 12 in byte i.
  Half scale_step;

  int multiple(size_t group) const {
    return (field<4>(low_multiples + group % 8, group / 8) |
            field<2>(top_multiples + group % 4, group / 4) << 4) -
           32;
  }
};

template <DType Type>
struct Ternary : Format<Type, 2, 32, false> {
  static constexpr int zero = 1;
};

struct TQ20 : Ternary<DType::tq2_0> {
  uint8_t pairs[64];
  Half scale;
};

/// A byte is a fraction of 256 whose first five digits in base 3 are codes. The codes are the first
/// digits of `wide`, its second digits and so on; then those of `narrow`; then four of `last`.
struct TQ10 : Ternary<DType::tq1_0> {
  uint8_t wide[32];
  uint8_t narrow[16];
  uint8_t last[4];
  Half scale;
};

}  // namespace ingot::blocks
