#include "ops/quantized/quantize.h"

#include <hwy/base.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "core/blocks.h"
#include "ops/quantized/group_fit.h"

namespace ingot {
namespace {

using blocks::Half;

constexpr float largest_half = 65504;

Half to_half(float value) { return hwy::BitCastScalar<Half>(hwy::F16FromF32(value)); }
float from_half(Half bits) { return hwy::F32FromF16(hwy::BitCastScalar<hwy::float16_t>(bits)); }

float magnitude(float value) { return std::abs(value); }

template <class Block>
using Codes = std::array<uint8_t, Block::length>;

template <class Block>
GroupFit fit_of(const float* values, size_t group) {
  return {{values + group * Block::group_length, Block::group_length},
          -Block::zero,
          (1 << Block::bits) - 1 - Block::zero};
}

/// Ors `width` bits of each of `count` codes, from bit `from`, into a byte each at bit `to`.
void pack_bits(const uint8_t* codes, size_t count, int from, int width, int to, uint8_t* bytes) {
  for (size_t i = 0; i < count; ++i) bytes[i] |= (codes[i] >> from & ((1 << width) - 1)) << to;
}

/// Each stretch of bytes takes as many codes in its low halves, and the next in its high ones.
template <class Block>
void pack_nibbles(const Codes<Block>& codes, size_t stretch, Block& block) {
  for (size_t first = 0; first < Block::length; first += 2 * stretch) {
    pack_bits(&codes[first], stretch, 0, 4, 0, block.nibbles + first / 2);
    pack_bits(&codes[first + stretch], stretch, 0, 4, 4, block.nibbles + first / 2);
  }
}

/// With 255 levels, a search would gain next to nothing.
void quantize_block(const float* values, blocks::Q80& block) {
  float largest = 0;
  for (size_t i = 0; i < blocks::Q80::length; ++i) largest = std::max(largest, std::abs(values[i]));
  block.scale = to_half(largest / 127);
  GroupFit({values, blocks::Q80::length}, -127, 127)
      .write_codes({from_half(block.scale)}, block.centred);
  for (uint8_t& code : block.centred) code -= 127;
}

template <class Block>
  requires(Block::length == 32 && Block::bits < 8)
void quantize_block(const float* values, Block& block) {
  const GroupFit fit = fit_of<Block>(values, 0);
  Ladder ladder = Block::has_minimum ? fit.best_with_minimum(false) : fit.best_symmetric();
  block.scale = to_half(ladder.scale);
  ladder.scale = from_half(block.scale);
  if constexpr (Block::has_minimum) {
    block.offset = to_half(-ladder.minimum);
    ladder.minimum = -from_half(block.offset);
  }
  Codes<Block> codes;
  fit.write_codes(ladder, codes.data());
  pack_nibbles(codes, 16, block);
  if constexpr (Block::bits == 5) {
    for (size_t i = 0; i < codes.size(); ++i) block.fifth_bits[i / 8] |= codes[i] >> 4 << i % 8;
  }
}

/// A large block's scales, or its minimums: small integer multiples of one 16-bit step.
struct Multiples {
  float step;
  int lowest;
  int highest;

  /// The multiples below and above `value`.
  std::array<int, 2> around(float value) const {
    const float exact = step != 0 ? value / step : 0;
    const auto below = static_cast<int>(
        std::floor(std::clamp(exact, static_cast<float>(lowest), static_cast<float>(highest - 1))));
    return {below, below + 1};
  }
};

/// Rounded away from zero, because a step that is too short would clip the largest group, and for
/// tiny weights 16 bits hold it only roughly.
Half step_for(float extreme, int multiple) {
  const float exact = extreme / static_cast<float>(multiple);
  const Half nearest = to_half(exact);
  return std::abs(from_half(nearest)) < std::abs(exact) ? nearest + 1 : nearest;
}

/// Rounds a group's ladder whichever way suits its values best, and writes their codes.
std::pair<int, int> round_ladder(const GroupFit& fit, Ladder ladder, Multiples scales,
                                 Multiples minimums, uint8_t* codes) {
  const auto ladder_of = [&](std::pair<int, int> multiples) {
    return Ladder{scales.step * static_cast<float>(multiples.first),
                  minimums.step * static_cast<float>(multiples.second)};
  };
  std::pair best{0, 0};
  float least_error = std::numeric_limits<float>::infinity();
  for (const int scale : scales.around(ladder.scale)) {
    for (const int minimum : minimums.around(ladder.minimum)) {
      if (const float error = fit.error(ladder_of({scale, minimum})); error < least_error) {
        least_error = error;
        best = {scale, minimum};
      }
    }
  }
  fit.write_codes(ladder_of(best), codes);
  return best;
}

template <class Block>
  requires(Block::length == 256 && Block::has_minimum)
void quantize_block(const float* values, Block& block) {
  std::array<Ladder, Block::group_count> ladders;
  for (size_t group = 0; group < ladders.size(); ++group) {
    ladders[group] = fit_of<Block>(values, group).best_with_minimum(true);
  }
  block.scale_step = step_for(std::ranges::max(ladders, {}, &Ladder::scale).scale, 63);
  block.minimum_step = step_for(std::ranges::max(ladders, {}, &Ladder::minimum).minimum, 63);

  Codes<Block> codes;
  std::array<uint8_t, 8> scales;
  std::array<uint8_t, 8> minimums;
  for (size_t group = 0; group < ladders.size(); ++group) {
    std::tie(scales[group], minimums[group]) = round_ladder(
        fit_of<Block>(values, group), ladders[group], {from_half(block.scale_step), 0, 63},
        {from_half(block.minimum_step), 0, 63}, &codes[32 * group]);
    if constexpr (Block::bits == 5) {
      pack_bits(&codes[32 * group], 32, 4, 1, static_cast<int>(group), block.fifth_bits);
    }
  }
  pack_nibbles(codes, 32, block);
  for (const int part : {0, 1}) {
    const uint8_t* factors = (part == 0 ? scales : minimums).data();
    pack_bits(factors, 4, 0, 6, 0, block.factors + 4 * part);
    pack_bits(factors + 4, 4, 4, 2, 6, block.factors + 4 * part);
    pack_bits(factors + 4, 4, 0, 4, 4 * part, block.factors + 8);
  }
}

void quantize_block(const float* values, blocks::Q6K& block) {
  using Block = blocks::Q6K;
  std::array<float, Block::group_count> scales;
  for (size_t group = 0; group < scales.size(); ++group) {
    scales[group] = fit_of<Block>(values, group).best_symmetric().scale;
  }
  block.scale_step = step_for(std::ranges::max(scales, {}, magnitude), -128);

  Codes<Block> codes;
  for (size_t group = 0; group < scales.size(); ++group) {
    block.scales[group] = static_cast<int8_t>(
        round_ladder(fit_of<Block>(values, group), {scales[group]},
                     {from_half(block.scale_step), -128, 127}, {0, 0, 1}, &codes[16 * group])
            .first);
  }
  pack_nibbles(codes, 64, block);
  for (int run = 0; run < 8; ++run) {
    pack_bits(&codes[32 * run], 32, 4, 2, run % 4 * 2, block.top_bits + run / 4 * 32);
  }
}

}  // namespace

bool quantize(DType dtype, const float* values, std::byte* destination, size_t count) {
  // With room for a fitted minimum to overshoot. NaN fails the comparison too.
  const auto is_in_range = [](float value) { return std::abs(value) <= largest_half / 2; };
  if (!std::all_of(values, values + count, is_in_range)) return false;
  blocks::visit(dtype, [&]<class Block>(const Block*) {
    for (size_t i = 0; i < count; i += Block::length, destination += sizeof(Block)) {
      Block block{};
      quantize_block(values + i, block);
      std::memcpy(destination, &block, sizeof block);
    }
  });
  return true;
}

}  // namespace ingot
