#pragma once

#include "core/block_format.h"
#include "core/block_grids.h"

// The formats that pick several weights at once from a `grid`. `eight_codes(i)` gives those from
// column 8 i, a byte each and the first lowest.

namespace ingot::blocks {

template <DType Type, int Bits, size_t GroupLength, int StepDivisor>
struct GridFormat : Format<Type, Bits, GroupLength, false> {
  static constexpr float step_unit = 1.0F / StepDivisor;

  /// Bit i of `signs` makes weight i negative.
  static uint64_t with_signs(uint64_t magnitudes, uint32_t signs) {
    const uint64_t own_bits = signs * each_byte & 0x8040201008040201;
    const uint64_t is_negative = ((own_bits + 0x7F * each_byte) >> 7 & each_byte) * 0xFF;
    return GridFormat::zero * each_byte + (magnitudes & ~is_negative) - (magnitudes & is_negative);
  }

  /// The eighth sign makes an even number of the weights negative.
  static uint64_t with_seven_signs(uint64_t magnitudes, uint32_t signs) {
    // Bit n of the constant says whether n has an odd number of bits.
    const uint32_t seven = signs & 127;
    return with_signs(magnitudes, seven | (0x6996U >> (seven ^ seven >> 4) % 16 & 1) << 7);
  }

  /// All of an IQ1 point's weights lie an eighth of its spacing above the grid, or below it.
  static uint64_t shifted(uint64_t point, bool is_below) {
    return is_below ? point - each_byte : point + each_byte;
  }
};

/// Four runs of seven signs, and then half of a group's multiple.
struct SignsAndScale {
  uint16_t low;
  uint16_t high;

  uint32_t signs(size_t run) const { return (low | uint32_t{high} << 16) >> 7 * run; }
  int multiple() const { return 2 * (high >> 12) + 1; }
};

struct IQ1S : GridFormat<DType::iq1_s, 5, 32, 8> {
  static constexpr const auto& grid = iq1_grid;

  Half scale_step;
  uint8_t points[32];
  uint16_t tops[8];  ///< Three more bits of each of four points, the multiple, and the shift.

  int multiple(size_t group) const { return 2 * field<3>(tops + group, 4) + 1; }
  uint64_t eight_codes(size_t i) const {
    return shifted(grid[points[i] | field<3>(tops + i / 4, i % 4) << 8], tops[i / 4] >> 15 != 0);
  }
};

struct IQ1M : GridFormat<DType::iq1_m, 5, 16, 8> {
  static constexpr const auto& grid = iq1_grid;

  uint8_t points[32];
  uint8_t tops[16];     ///< A nibble for each point: three more bits of it, and its shift.
  uint16_t factors[4];  ///< Four multiples each, and then a nibble of the step.

  Half joined_step() const {
    return factors[0] >> 12 | factors[1] >> 12 << 4 | factors[2] >> 12 << 8 |
           factors[3] >> 12 << 12;
  }
  int multiple(size_t group) const { return 2 * field<3>(factors + group / 4, group % 4) + 1; }
  uint64_t eight_codes(size_t i) const {
    const int top = field<4>(tops, i);
    return shifted(grid[points[i] | top % 8 << 8], top >= 8);
  }
};

struct IQ2XXS : GridFormat<DType::iq2_xxs, 7, 32, 8> {
  static constexpr const auto& grid = iq2_xxs_grid;

  Half scale_step;
  struct {
    uint8_t points[4];
    SignsAndScale rest;
  } groups[8];

  int multiple(size_t group) const { return groups[group].rest.multiple(); }
  uint64_t eight_codes(size_t i) const {
    return with_seven_signs(grid[groups[i / 4].points[i % 4]], groups[i / 4].rest.signs(i % 4));
  }
};

struct IQ2XS : GridFormat<DType::iq2_xs, 7, 16, 8> {
  static constexpr const auto& grid = iq2_xs_grid;

  Half scale_step;
  uint16_t points[32];  ///< Nine bits, below seven signs.
  uint8_t factors[8];

  int multiple(size_t group) const { return 2 * field<4>(factors, group) + 1; }
  uint64_t eight_codes(size_t i) const {
    return with_seven_signs(grid[points[i] % 512], points[i] / 512);
  }
};

struct IQ2S : GridFormat<DType::iq2_s, 7, 16, 8> {
  static constexpr const auto& grid = iq2_s_grid;

  Half scale_step;
  uint8_t points[32];
  uint8_t signs[32];
  uint8_t tops[8];
  uint8_t factors[8];

  int multiple(size_t group) const { return 2 * field<4>(factors, group) + 1; }
  uint64_t eight_codes(size_t i) const {
    return with_signs(grid[points[i] | field<2>(tops, i) << 8], signs[i]);
  }
};

struct IQ3XXS : GridFormat<DType::iq3_xxs, 7, 32, 4> {
  static constexpr const auto& grid = iq3_xxs_grid;

  Half scale_step;
  uint8_t points[64];
  SignsAndScale groups[8];

  int multiple(size_t group) const { return groups[group].multiple(); }
  uint64_t eight_codes(size_t i) const {
    return with_seven_signs(grid[points[2 * i]] | uint64_t{grid[points[2 * i + 1]]} << 32,
                            groups[i / 4].signs(i % 4));
  }
};

struct IQ3S : GridFormat<DType::iq3_s, 5, 32, 1> {
  static constexpr const auto& grid = iq3_s_grid;

  Half scale_step;
  uint8_t points[64];
  uint8_t tops[8];
  uint8_t signs[32];
  uint8_t factors[4];

  int multiple(size_t group) const { return 2 * field<4>(factors, group) + 1; }
  uint64_t point(size_t i) const { return grid[points[i] | field<1>(tops, i) << 8]; }
  uint64_t eight_codes(size_t i) const {
    return with_signs(point(2 * i) | point(2 * i + 1) << 32, signs[i]);
  }
};

}  // namespace ingot::blocks
