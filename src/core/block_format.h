#pragma once

#include <cstddef>
#include <cstdint>

#include "ingot/dtype.h"

// GGUF's block formats, byte for byte. Each gives its weights as unsigned codes of `bits` bits, in
// groups that share a scale and a minimum:
//
//   weight = scale * (code - zero) - minimum
//
// A block with a `multiple(group)` has the scale `scale_step * step_unit * multiple(group)`.
// blocks-inl.h reads them on the CPU, and ops/shared/quantized.slang on a GPU.

namespace ingot::blocks {

/// The bits of an f16.
using Half = uint16_t;

constexpr uint64_t each_byte = 0x0101010101010101;

template <DType Type, int Bits, size_t GroupLength, bool HasMinimum>
struct Format {
  static constexpr DType dtype = Type;
  static constexpr size_t length = block_length(Type);
  static constexpr size_t group_length = GroupLength;
  static constexpr size_t group_count = length / group_length;
  static constexpr int bits = Bits;
  static constexpr bool has_minimum = HasMinimum;
  static constexpr int zero = HasMinimum ? 0 : 1 << (Bits - 1);
  static constexpr float step_unit = 1;
};

/// Field `index` of those that fill some whole numbers, each from its lowest bit.
template <size_t Bits, typename Number>
constexpr int field(const Number* numbers, size_t index) {
  constexpr size_t per_number = 8 * sizeof(Number) / Bits;
  return (numbers[index / per_number] >> index % per_number * Bits) & ((1 << Bits) - 1);
}

}  // namespace ingot::blocks
