#pragma once

#include <cstddef>
#include <cstdint>

#include "ingot/dtype.h"

// GGUF's block formats, byte for byte. A block's weights are unsigned codes of `bits` bits, in
// groups that share a scale and a minimum:
//
//   weight = scale * (code - zero) - minimum
//
// blocks-inl.h reads them on the CPU, and ops/shared/quantized.slang on a GPU.

namespace ingot::blocks {

/// The bits of an f16.
using Half = uint16_t;

template <DType Type, int Bits, size_t GroupLength, bool HasMinimum>
struct Format {
  static constexpr DType dtype = Type;
  static constexpr size_t length = block_length(Type);
  static constexpr size_t group_length = GroupLength;
  static constexpr size_t group_count = length / group_length;
  static constexpr int bits = Bits;
  static constexpr bool has_minimum = HasMinimum;
  static constexpr int zero = HasMinimum ? 0 : 1 << (Bits - 1);
};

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

/// Calls `visitor` with a null pointer to the block of a quantized type.
template <typename Visitor>
decltype(auto) visit(DType dtype, const Visitor& visitor) {
  const auto call = [&]<typename Block>(const Block* tag) -> decltype(auto) {
    static_assert(sizeof(Block) == size_of(Block::dtype));
    return visitor(tag);
  };
  switch (dtype) {
    case DType::q4_0: return call(static_cast<const Q40*>(nullptr));
    case DType::q4_1: return call(static_cast<const Q41*>(nullptr));
    case DType::q5_0: return call(static_cast<const Q50*>(nullptr));
    case DType::q5_1: return call(static_cast<const Q51*>(nullptr));
    case DType::q4_k: return call(static_cast<const Q4K*>(nullptr));
    case DType::q5_k: return call(static_cast<const Q5K*>(nullptr));
    case DType::q6_k: return call(static_cast<const Q6K*>(nullptr));
    default: return call(static_cast<const Q80*>(nullptr));
  }
}

/// The values of `count` weights, which are whole blocks at an even address.
void unpack(DType dtype, const std::byte* source, float* destination, size_t count);

}  // namespace ingot::blocks
