#include "ops/quantized/quantize.h"

#include <hwy/base.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "core/blocks.h"
#include "core/error.h"
#include "ops/quantized/block_fit.h"
#include "ops/quantized/trial_ladders.h"

namespace ingot {
namespace {

constexpr float largest_half = 65504;

/// One block of a fitted span.
struct Fitted {
  float scale_step;
  float minimum_step;
  const uint8_t* scales;
  const uint8_t* minimums;
  const uint8_t* codes;
};

/// Ors `width` bits of each of `count` codes, from bit `from`, into a byte each at bit `to`.
void pack_bits(const uint8_t* codes, size_t count, int from, int width, int to, uint8_t* bytes) {
  for (size_t i = 0; i < count; ++i) bytes[i] |= (codes[i] >> from & ((1 << width) - 1)) << to;
}

/// Each stretch of bytes takes as many codes in its low halves, and the next in its high ones.
template <class Block>
void pack_nibbles(const uint8_t* codes, size_t stretch, Block& block) {
  for (size_t first = 0; first < Block::length; first += 2 * stretch) {
    pack_bits(&codes[first], stretch, 0, 4, 0, block.nibbles + first / 2);
    pack_bits(&codes[first + stretch], stretch, 0, 4, 4, block.nibbles + first / 2);
  }
}

/// Two bits of each of 256 codes, from bit `from`. A byte takes those of four that lie 32 apart.
void pack_pairs(const uint8_t* codes, int from, uint8_t* bytes) {
  for (int run = 0; run < 8; ++run)
    pack_bits(&codes[32 * run], 32, from, 2, run % 4 * 2, bytes + run / 4 * 32);
}

/// Bit `from` of each of 256 codes. A byte takes those of eight that lie 32 apart.
void pack_singles(const uint8_t* codes, int from, uint8_t* bytes) {
  for (int run = 0; run < 8; ++run) pack_bits(&codes[32 * run], 32, from, 1, run, bytes);
}

void pack(const Fitted& fitted, blocks::Q80& block) {
  block.scale = to_half(fitted.scale_step);
  for (size_t i = 0; i < blocks::Q80::length; ++i) block.centred[i] = fitted.codes[i] - 127;
}

template <class Block>
  requires requires(Block block) { block.scale, block.nibbles; }
void pack(const Fitted& fitted, Block& block) {
  block.scale = to_half(fitted.scale_step);
  if constexpr (Block::has_minimum) block.offset = to_half(-fitted.minimum_step);
  pack_nibbles(fitted.codes, 16, block);
  if constexpr (Block::bits == 5) {
    for (size_t i = 0; i < Block::length; ++i)
      block.fifth_bits[i / 8] |= fitted.codes[i] >> 4 << i % 8;
  }
}

void pack(const Fitted& fitted, blocks::MXFP4& block) {
  block.exponent = static_cast<uint8_t>(std::ilogb(fitted.scale_step) + 128);
  pack_nibbles(fitted.codes, 16, block);
}

template <class Block>
  requires(Block::group_count == 8 && Block::has_minimum)
void pack(const Fitted& fitted, Block& block) {
  block.scale_step = to_half(fitted.scale_step);
  block.minimum_step = to_half(fitted.minimum_step);
  pack_nibbles(fitted.codes, 32, block);
  if constexpr (Block::bits == 5) pack_singles(fitted.codes, 4, block.fifth_bits);
  for (const int part : {0, 1}) {
    const uint8_t* factors = part == 0 ? fitted.scales : fitted.minimums;
    pack_bits(factors, 4, 0, 6, 0, block.factors + 4 * part);
    pack_bits(factors + 4, 4, 4, 2, 6, block.factors + 4 * part);
    pack_bits(factors + 4, 4, 0, 4, 4 * part, block.factors + 8);
  }
}

void pack(const Fitted& fitted, blocks::Q2K& block) {
  block.scale_step = to_half(fitted.scale_step);
  block.minimum_step = to_half(fitted.minimum_step);
  pack_pairs(fitted.codes, 0, block.pairs);
  pack_bits(fitted.scales, 16, 0, 4, 0, block.factors);
  pack_bits(fitted.minimums, 16, 0, 4, 4, block.factors);
}

void pack(const Fitted& fitted, blocks::Q3K& block) {
  block.scale_step = to_half(fitted.scale_step);
  pack_pairs(fitted.codes, 0, block.pairs);
  pack_singles(fitted.codes, 2, block.third_bits);
  for (int group = 0; group < 16; ++group) {
    const uint8_t multiple = fitted.scales[group] + 32;
    pack_bits(&multiple, 1, 0, 4, group / 8 * 4, block.low_multiples + group % 8);
    pack_bits(&multiple, 1, 4, 2, group / 4 * 2, block.top_multiples + group % 4);
  }
}

void pack(const Fitted& fitted, blocks::Q6K& block) {
  block.scale_step = to_half(fitted.scale_step);
  std::copy_n(fitted.scales, blocks::Q6K::group_count, block.scales);
  pack_nibbles(fitted.codes, 64, block);
  pack_pairs(fitted.codes, 4, block.top_bits);
}

void pack(const Fitted& fitted, blocks::IQ4XS& block) {
  block.scale_step = to_half(fitted.scale_step);
  pack_nibbles(fitted.codes, 16, block);
  for (int group = 0; group < 8; ++group) {
    const uint8_t multiple = fitted.scales[group] + 32;
    pack_bits(&multiple, 1, 0, 4, group % 2 * 4, block.low_multiples + group / 2);
    pack_bits(&multiple, 1, 4, 2, group % 4 * 2, block.top_multiples + group / 4);
  }
}

template <class Block>
constexpr bool is_written = requires(Fitted fitted, Block block) { pack(fitted, block); };

template <class Block>
constexpr UnevenLevels uneven_levels{Block::levels};

template <class Block>
constexpr LadderRule rule_for() {
  LadderRule rule{.group_length = Block::group_length,
                  .group_count = Block::group_count,
                  .has_minimum = Block::has_minimum,
                  .lowest = std::max(-Block::zero, -127),
                  .highest = (1 << Block::bits) - 1 - Block::zero};
  if constexpr (requires { Block::levels; }) {
    rule.uneven = &uneven_levels<Block>;
    rule.lowest = static_cast<int>(rule.uneven->nearest.front());
    rule.highest = static_cast<int>(rule.uneven->nearest.back());
  }
  if (Block::dtype == DType::mxfp4) rule.scales = LadderRule::Scales::powers_of_two;
  if (Block::group_count > 1) {
    const int count = Block::dtype == DType::q2_k ? 16 : Block::dtype == DType::q6_k ? 256 : 64;
    rule.scales = LadderRule::Scales::multiples;
    rule.least_multiple = Block::has_minimum ? 0 : -count / 2;
    rule.most_multiple = rule.least_multiple + count - 1;
  }
  return rule;
}

/// Loading makes some Q8_0, and cannot wait for a search.
FittedSpan round_to_bytes(std::span<const float> values) {
  constexpr size_t length = blocks::Q80::length;
  FittedSpan fitted{};
  for (size_t first = 0; first < values.size(); first += length) {
    float largest = 0;
    for (const float value : values.subspan(first, length))
      largest = std::max(largest, std::abs(value));
    const float scale = fitted.scale_steps[first / length] = rounded_to_half(largest / 127);
    const float reciprocal = scale > 0 ? 1 / scale : 0;
    for (size_t i = first; i < first + length; ++i)
      fitted.codes[i] =
          static_cast<uint8_t>(std::clamp(values[i] * reciprocal + 127.5F, 0.0F, 254.0F));
  }
  return fitted;
}

template <class Block>
void quantize_span(std::span<const float> values, const ErrorMetric* metric,
                   std::byte* destination) {
  static constexpr LadderRule rule = rule_for<Block>();
  const FittedSpan fitted = Block::dtype == DType::q8_0 && metric == nullptr
                                ? round_to_bytes(values)
                                : fit_span(rule, values, metric);
  for (size_t i = 0; i < values.size() / Block::length; ++i) {
    Block block{};
    pack({fitted.scale_steps[i], fitted.minimum_steps[i], fitted.scales.data(),
          fitted.minimums.data(), &fitted.codes[i * Block::length]},
         block);
    std::memcpy(destination + i * sizeof block, &block, sizeof block);
  }
}

}  // namespace

blocks::Half to_half(float value) {
  return hwy::BitCastScalar<blocks::Half>(hwy::F16FromF32(value));
}

bool can_quantize(DType dtype) {
  return is_quantized(dtype) &&
         blocks::visit(dtype, []<class Block>(const Block*) { return is_written<Block>; });
}

size_t group_length(DType dtype) {
  return blocks::visit(dtype, []<class Block>(const Block*) { return Block::group_length; });
}

bool quantize(DType dtype, const float* values, std::byte* destination, size_t count,
              const ErrorMetric* metric) {
  // With room for a fitted minimum to overshoot. NaN fails the comparison too.
  const auto is_in_range = [](float value) { return std::abs(value) <= largest_half / 2; };
  if (!std::all_of(values, values + count, is_in_range)) return false;
  blocks::visit(dtype, [&]<class Block>(const Block*) {
    if constexpr (is_written<Block>) {
      for (size_t i = 0; i < count; i += span_length) {
        quantize_span<Block>({values + i, std::min(span_length, count - i)}, metric,
                             destination + i / Block::length * sizeof(Block));
      }
    } else {
      fail("{} can be read, but not written", to_string(dtype));
    }
  });
  return true;
}

}  // namespace ingot
