#include "ops/quantized/quantize.h"

#include <hwy/base.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "core/blocks.h"
#include "core/error.h"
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

/// A block's values, and how much each counts.
struct Source {
  const float* values;
  const float* importance;

  template <class Block>
  GroupFit fit(size_t group) const {
    const size_t first = group * Block::group_length;
    LevelSet levels{-Block::zero, (1 << Block::bits) - 1 - Block::zero};
    if constexpr (requires { Block::levels; })
      levels = {std::ranges::min(Block::levels), std::ranges::max(Block::levels), Block::levels};
    return {{values + first, Block::group_length},
            importance != nullptr ? importance + first : nullptr,
            levels};
  }
};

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

/// Two bits of each code, from bit `from`. A byte takes those of four codes that lie 32 apart.
void pack_pairs(const std::array<uint8_t, 256>& codes, int from, uint8_t* bytes) {
  for (int run = 0; run < 8; ++run)
    pack_bits(&codes[32 * run], 32, from, 2, run % 4 * 2, bytes + run / 4 * 32);
}

/// Bit `from` of each code. A byte takes those of eight codes that lie 32 apart.
void pack_singles(const std::array<uint8_t, 256>& codes, int from, uint8_t* bytes) {
  for (int run = 0; run < 8; ++run) pack_bits(&codes[32 * run], 32, from, 1, run, bytes);
}

/// With 255 levels, a search would gain next to nothing.
void quantize_block(const Source& source, blocks::Q80& block) {
  const float* values = source.values;
  float largest = 0;
  for (size_t i = 0; i < blocks::Q80::length; ++i) largest = std::max(largest, std::abs(values[i]));
  block.scale = to_half(largest / 127);
  GroupFit({values, blocks::Q80::length}, nullptr, {-127, 127})
      .write_codes({from_half(block.scale)}, block.centred);
  for (uint8_t& code : block.centred) code -= 127;
}

template <class Block>
  requires requires(Block block) { block.scale, block.nibbles; }
void quantize_block(const Source& source, Block& block) {
  const GroupFit fit = source.fit<Block>(0);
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

void quantize_block(const Source& source, blocks::MXFP4& block) {
  const GroupFit fit = source.fit<blocks::MXFP4>(0);
  const float largest = std::ranges::max(std::span(source.values, 32), {}, magnitude);
  // This exponent puts the largest value between 4 and 8, where the levels end at 6.
  const int usual = std::max(std::ilogb(std::max(magnitude(largest), 0x1p-120F)) + 125, 0);
  const auto ladder_of = [](int exponent) { return Ladder{std::ldexp(1.0F, exponent - 128)}; };
  block.exponent = std::ranges::min({usual, usual + 1, usual - 1}, {},
                                    [&](int exponent) { return fit.error(ladder_of(exponent)); });
  Codes<blocks::MXFP4> codes;
  fit.write_codes(ladder_of(block.exponent), codes.data());
  pack_nibbles(codes, 16, block);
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

/// A large block before it is packed.
template <class Block>
struct Fitted {
  /// The scales are multiples from `lowest` to `highest`, and so are any minimums.
  Fitted(const Source& source, int lowest, int highest) {
    std::array<Ladder, Block::group_count> ladders;
    for (size_t group = 0; group < ladders.size(); ++group) {
      const GroupFit fit = source.fit<Block>(group);
      ladders[group] = Block::has_minimum ? fit.best_with_minimum(true) : fit.best_symmetric();
    }
    const Ladder widest =
        std::ranges::max(ladders, {}, [](Ladder it) { return magnitude(it.scale); });
    scale_step = step_for(widest.scale, Block::has_minimum ? highest : lowest);
    minimum_step = step_for(std::ranges::max(ladders, {}, &Ladder::minimum).minimum, highest);
    for (size_t group = 0; group < ladders.size(); ++group) {
      std::tie(scales[group], minimums[group]) = round_ladder(
          source.fit<Block>(group), ladders[group], {from_half(scale_step), lowest, highest},
          {from_half(minimum_step), 0, highest}, &codes[Block::group_length * group]);
    }
  }

  Half scale_step;
  Half minimum_step;
  std::array<uint8_t, Block::group_count> scales;  ///< In two's complement.
  std::array<uint8_t, Block::group_count> minimums;
  Codes<Block> codes;
};

template <class Block>
  requires(Block::group_count == 8 && Block::has_minimum)
void quantize_block(const Source& source, Block& block) {
  const Fitted<Block> fitted(source, 0, 63);
  block.scale_step = fitted.scale_step;
  block.minimum_step = fitted.minimum_step;
  pack_nibbles(fitted.codes, 32, block);
  if constexpr (Block::bits == 5) pack_singles(fitted.codes, 4, block.fifth_bits);
  for (const int part : {0, 1}) {
    const uint8_t* factors = (part == 0 ? fitted.scales : fitted.minimums).data();
    pack_bits(factors, 4, 0, 6, 0, block.factors + 4 * part);
    pack_bits(factors + 4, 4, 4, 2, 6, block.factors + 4 * part);
    pack_bits(factors + 4, 4, 0, 4, 4 * part, block.factors + 8);
  }
}

void quantize_block(const Source& source, blocks::Q2K& block) {
  const Fitted<blocks::Q2K> fitted(source, 0, 15);
  block.scale_step = fitted.scale_step;
  block.minimum_step = fitted.minimum_step;
  pack_pairs(fitted.codes, 0, block.pairs);
  pack_bits(fitted.scales.data(), 16, 0, 4, 0, block.factors);
  pack_bits(fitted.minimums.data(), 16, 0, 4, 4, block.factors);
}

void quantize_block(const Source& source, blocks::Q3K& block) {
  Fitted<blocks::Q3K> fitted(source, -32, 31);
  block.scale_step = fitted.scale_step;
  pack_pairs(fitted.codes, 0, block.pairs);
  pack_singles(fitted.codes, 2, block.third_bits);
  for (uint8_t& scale : fitted.scales) scale += 32;
  for (int i = 0; i < 2; ++i) pack_bits(&fitted.scales[8 * i], 8, 0, 4, 4 * i, block.low_multiples);
  for (int i = 0; i < 4; ++i) pack_bits(&fitted.scales[4 * i], 4, 4, 2, 2 * i, block.top_multiples);
}

void quantize_block(const Source& source, blocks::Q6K& block) {
  const Fitted<blocks::Q6K> fitted(source, -128, 127);
  block.scale_step = fitted.scale_step;
  std::ranges::copy(fitted.scales, block.scales);
  pack_nibbles(fitted.codes, 64, block);
  pack_pairs(fitted.codes, 4, block.top_bits);
}

void quantize_block(const Source& source, blocks::IQ4XS& block) {
  const Fitted<blocks::IQ4XS> fitted(source, -32, 31);
  block.scale_step = fitted.scale_step;
  pack_nibbles(fitted.codes, 16, block);
  for (int group = 0; group < 8; ++group) {
    const uint8_t multiple = fitted.scales[group] + 32;
    pack_bits(&multiple, 1, 0, 4, group % 2 * 4, block.low_multiples + group / 2);
    pack_bits(&multiple, 1, 4, 2, group % 4 * 2, block.top_multiples + group / 4);
  }
}

template <class Block>
constexpr bool is_written = requires(Source source, Block block) { quantize_block(source, block); };

}  // namespace

bool can_quantize(DType dtype) {
  return is_quantized(dtype) &&
         blocks::visit(dtype, []<class Block>(const Block*) { return is_written<Block>; });
}

bool quantize(DType dtype, const float* values, std::byte* destination, size_t count,
              const float* importance) {
  // With room for a fitted minimum to overshoot. NaN fails the comparison too.
  const auto is_in_range = [](float value) { return std::abs(value) <= largest_half / 2; };
  if (!std::all_of(values, values + count, is_in_range)) return false;
  blocks::visit(dtype, [&]<class Block>(const Block*) {
    if constexpr (is_written<Block>) {
      for (size_t i = 0; i < count; i += Block::length, destination += sizeof(Block)) {
        Block block{};
        quantize_block({values + i, importance != nullptr ? importance + i : nullptr}, block);
        std::memcpy(destination, &block, sizeof block);
      }
    } else {
      fail("{} can be read, but not written", to_string(dtype));
    }
  });
  return true;
}

}  // namespace ingot
