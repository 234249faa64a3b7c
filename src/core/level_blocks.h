#pragma once

#include <array>
#include <bit>

#include "core/block_format.h"

// The formats in which a nibble picks one of 16 uneven `levels`, which is the code less its zero.
// The low nibbles of a group's bytes are its first half, and the high ones its second.

namespace ingot::blocks {

using Levels = std::array<int8_t, 16>;

template <DType Type>
struct NonLinear : Format<Type, 8, 32, false> {
  static constexpr Levels levels{-127, -104, -83, -65, -49, -35, -22, -10,
                                 1,    13,   25,  38,  53,  69,  89,  113};
};

struct IQ4NL : NonLinear<DType::iq4_nl> {
  Half scale;
  uint8_t nibbles[16];
};

struct IQ4XS : NonLinear<DType::iq4_xs> {
  Half scale_step;
  uint8_t top_multiples[2];
  uint8_t low_multiples[4];
  uint8_t nibbles[128];

  int multiple(size_t group) const {
    return (field<4>(low_multiples, group) | field<2>(top_multiples, group) << 4) - 32;
  }
};

/// The levels are twice the values of E2M1, so a scale is half of what its byte says.
template <DType Type, size_t GroupLength>
struct Fp4 : Format<Type, 5, GroupLength, false> {
  static constexpr Levels levels{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
};

struct MXFP4 : Fp4<DType::mxfp4, 32> {
  uint8_t exponent;  ///< With a bias of 127.
  uint8_t nibbles[16];

  float scale_of(size_t /*group*/) const {
    return std::bit_cast<float>(exponent < 2 ? 0x200000U << exponent : (exponent - 1U) << 23);
  }
};

struct NVFP4 : Fp4<DType::nvfp4, 16> {
  uint8_t scales[4];  ///< E4M3, whose sign is ignored and whose NaN counts as 0.
  uint8_t nibbles[32];

  float scale_of(size_t group) const {
    const int exponent = scales[group] >> 3 & 15;
    const int fraction = scales[group] & 7;
    const int whole = exponent == 0 ? fraction : (8 + fraction) << (exponent - 1);
    return scales[group] == 0x7F ? 0 : static_cast<float>(whole) * 0x1p-10F;
  }
};

}  // namespace ingot::blocks
