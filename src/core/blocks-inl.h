// Reads blocks into vectors. Highway compiles this once per instruction set, hence the toggling
// guard. Callers unroll their loops over a block, so that columns and groups are constants here.
#if defined(INGOT_BLOCKS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_BLOCKS_INL
#undef INGOT_BLOCKS_INL
#else
#define INGOT_BLOCKS_INL
#endif

#include <hwy/highway.h>

#include <array>
#include <bit>

#include "core/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::blocks::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Moves `width` bits of each byte from bit `from` to bit `to`, and clears the rest.
template <class D>
HWY_INLINE hn::Vec<D> bit_field(D d, hn::Vec<D> bytes, int from, int width, int to = 0) {
  auto wide = hn::BitCast(hn::Repartition<uint16_t, D>(), bytes);
  if (from > to) wide = hn::ShiftRightSame(wide, from - to);
  if (from < to) wide = hn::ShiftLeftSame(wide, to - from);
  return hn::And(hn::BitCast(d, wide), hn::Set(d, static_cast<uint8_t>(((1 << width) - 1) << to)));
}

/// Joins the vectors of 16 lanes that `sixteen` gives for a column.
template <class D, typename Sixteen>
HWY_INLINE hn::Vec<D> in_sixteens(D d, size_t column, const Sixteen& sixteen) {
  if constexpr (hn::MaxLanes(D()) == 32) {
    return hn::Combine(d, sixteen(column + 16), sixteen(column));
  } else {
    return sixteen(column);
  }
}

constexpr hn::Full128<uint8_t> sixteen_bytes;

/// Of a group of 32, whose low nibbles come before its high ones.
template <class D>
HWY_INLINE hn::Vec<D> group_nibbles(D d, const uint8_t* bytes, size_t column) {
  hn::Vec<D> nibbles = hn::LoadDup128(d, bytes + column / 32 * 16);
  if constexpr (hn::MaxLanes(D()) == 32) {
    const auto shifted = hn::ShiftRight<4>(hn::BitCast(hn::Repartition<uint16_t, D>(), nibbles));
    nibbles = hn::ConcatUpperLower(d, hn::BitCast(d, shifted), nibbles);
  }
  return bit_field(d, nibbles, static_cast<int>(column % 32 / 4), 4);
}

/// Two bits of each code, where a byte has those of four codes that lie 32 apart.
template <class D>
HWY_INLINE hn::Vec<D> bit_pairs(D d, const uint8_t* bytes, size_t column, int to = 0) {
  return bit_field(d, hn::LoadU(d, bytes + column / 128 * 32 + column % 32),
                   static_cast<int>(column / 32 % 4 * 2), 2, to);
}

/// One bit of each code, where a byte has those of eight codes that lie 32 apart.
template <class D>
HWY_INLINE hn::Vec<D> single_bits(D d, const uint8_t* bytes, size_t column, int to) {
  return bit_field(d, hn::LoadU(d, bytes + column % 32), static_cast<int>(column / 32), 1, to);
}

/// The codes from `column`, which is a multiple of the 16 or 32 lanes of `d`.
template <class D, class Block>
HWY_INLINE hn::Vec<D> codes(D d, const Block& block, size_t column) {
  if constexpr (Block::bits == 8) {
    return hn::Xor(hn::LoadU(d, block.centred + column), hn::Set(d, 128));
  } else if constexpr (Block::bits == 2) {
    return bit_pairs(d, block.pairs, column);
  } else if constexpr (Block::bits == 3) {
    return hn::Or(bit_pairs(d, block.pairs, column), single_bits(d, block.third_bits, column, 2));
  } else if constexpr (Block::bits == 6) {
    const auto nibbles = hn::LoadU(d, block.nibbles + column / 128 * 64 + column % 64);
    return hn::Or(bit_field(d, nibbles, static_cast<int>(column / 64 % 2 * 4), 4),
                  bit_pairs(d, block.top_bits, column, 4));
  } else if constexpr (Block::length == 32) {
    const hn::Vec<D> low = group_nibbles(d, block.nibbles, column);
    if constexpr (Block::bits == 5) {
      const auto is_set = hn::LoadMaskBits(d, block.fifth_bits + column / 8);
      return hn::Or(low, hn::IfThenElseZero(is_set, hn::Set(d, 16)));
    }
    return low;
  } else {
    const auto nibbles = hn::LoadU(d, block.nibbles + column / 64 * 32 + column % 32);
    const hn::Vec<D> low = bit_field(d, nibbles, static_cast<int>(column / 32 % 2 * 4), 4);
    if constexpr (Block::bits == 5) return hn::Or(low, single_bits(d, block.fifth_bits, column, 4));
    return low;
  }
}

template <class D>
HWY_INLINE hn::Vec<D> codes(D d, const TQ10& block, size_t column) {
  return in_sixteens(d, column, [&](size_t first) HWY_ATTR {
    constexpr uint8_t powers[] = {1, 3, 9, 27, 81};
    const uint8_t* bytes = first < 160 ? block.wide + first % 32 : block.narrow;
    uint8_t own[16];
    for (size_t i = 0; i < 16; ++i) {
      const auto fraction = static_cast<uint8_t>(
          first < 240 ? bytes[i] * powers[first < 160 ? first / 32 : first / 16 - 10]
                      : block.last[i % 4] * powers[i / 4]);
      own[i] = static_cast<uint8_t>(fraction * 3 >> 8);
    }
    return hn::LoadU(sixteen_bytes, own);
  });
}

template <class D, class Block>
  requires requires { Block::levels; }
HWY_INLINE hn::Vec<D> codes(D d, const Block& block, size_t column) {
  const auto levels = hn::BitCast(d, hn::LoadDup128(hn::RebindToSigned<D>(), Block::levels.data()));
  const hn::Vec<D> table = hn::Add(levels, hn::Set(d, Block::zero));
  if constexpr (Block::group_length == 32) {
    return hn::TableLookupBytes(table, group_nibbles(d, block.nibbles, column));
  } else {
    const hn::Vec<D> halves = in_sixteens(d, column, [&](size_t first) HWY_ATTR {
      uint64_t bytes;
      hwy::CopyBytes<8>(block.nibbles + first / 2, &bytes);
      return hn::BitCast(sixteen_bytes,
                         hn::Dup128VecFromValues(hn::Full128<uint64_t>(), bytes, bytes >> 4));
    });
    return hn::TableLookupBytes(table, bit_field(d, halves, 0, 4));
  }
}

template <class D, class Block>
  requires requires { Block::grid; }
HWY_INLINE hn::Vec<D> codes(D d, const Block& block, size_t column) {
  return in_sixteens(d, column, [&](size_t first) HWY_ATTR {
    return hn::BitCast(sixteen_bytes, hn::Dup128VecFromValues(hn::Full128<uint64_t>(),
                                                              block.eight_codes(first / 8),
                                                              block.eight_codes(first / 8 + 1)));
  });
}

/// A lane for each of a block's groups, or for as many as a vector has room for.
template <class Block>
using GroupFloats = hn::CappedTag<float, HWY_MIN(Block::group_count, 8)>;

template <class D>
HWY_INLINE hn::Vec<D> splat_half(D d, Half bits) {
  const auto halves = hn::Set(hn::Rebind<uint16_t, D>(), bits);
  return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), halves));
}

template <class D, typename Byte>
HWY_INLINE hn::Vec<D> multiples_of(D d, Half step, const Byte* bytes) {
  const auto integers =
      hn::PromoteTo(hn::RebindToSigned<D>(), hn::LoadU(hn::Rebind<Byte, D>(), bytes));
  return hn::Mul(splat_half(d, step), hn::ConvertTo(d, integers));
}

/// The eight 6-bit scales (`part` 0) or minimums (1) of Q4_K and Q5_K.
HWY_INLINE std::array<uint8_t, 8> six_bit_factors(const uint8_t* factors, int part) {
  uint32_t early;
  uint32_t late;
  hwy::CopyBytes<4>(factors + 4 * part, &early);
  hwy::CopyBytes<4>(factors + 8, &late);
  late = (late >> 4 * part & 0x0F0F0F0F) | (early >> 2 & 0x30303030);
  const uint64_t both = (early & 0x3F3F3F3F) | uint64_t{late} << 32;
  std::array<uint8_t, 8> bytes;
  hwy::CopyBytes<8>(&both, bytes.data());
  return bytes;
}

/// The eight scales (`part` 0) or minimums (1) of Q2_K's groups from `first`.
HWY_INLINE std::array<uint8_t, 8> four_bit_factors(const uint8_t* first, int part) {
  uint64_t both;
  hwy::CopyBytes<8>(first, &both);
  return std::bit_cast<std::array<uint8_t, 8>>(both >> 4 * part & 15 * each_byte);
}

template <class Block>
HWY_INLINE auto factors(const Block& block, size_t first, int part) {
  return Block::bits == 2 ? four_bit_factors(block.factors + first, part)
                          : six_bit_factors(block.factors, part);
}

/// They are joined in a register, as a vector cannot be loaded at once from bytes just stored.
template <class Block>
HWY_INLINE std::array<int8_t, 8> multiples(const Block& block, size_t first) {
  uint64_t joined = 0;
  HWY_UNROLL(8)
  for (size_t i = 0; i < 8; ++i)
    joined |= uint64_t{static_cast<uint8_t>(block.multiple(first + i))} << 8 * i;
  return std::bit_cast<std::array<int8_t, 8>>(joined);
}

template <class Block>
HWY_INLINE Half scale_step(const Block& block) {
  return block.scale_step;
}
HWY_INLINE Half scale_step(const IQ1M& block) { return block.joined_step(); }

/// Those of the groups from `first`.
template <class Block>
HWY_INLINE hn::Vec<GroupFloats<Block>> scales(const Block& block, size_t first) {
  const GroupFloats<Block> d;
  if constexpr (requires { block.scale; }) {
    return splat_half(d, block.scale);
  } else if constexpr (requires { block.scale_of(0); }) {
    float own[Block::group_count];
    for (size_t group = 0; group < Block::group_count; ++group) own[group] = block.scale_of(group);
    return hn::LoadU(d, own + first);
  } else if constexpr (requires { block.multiple(0); }) {
    const auto own = multiples(block, first / 8 * 8);
    return hn::Mul(multiples_of(d, scale_step(block), own.data() + first % 8),
                   hn::Set(d, Block::step_unit));
  } else if constexpr (Block::bits == 6) {
    return multiples_of(d, block.scale_step, block.scales + first);
  } else {
    return multiples_of(d, block.scale_step, factors(block, first / 8 * 8, 0).data() + first % 8);
  }
}

template <class Block>
HWY_INLINE hn::Vec<GroupFloats<Block>> minimums(const Block& block, size_t first) {
  const GroupFloats<Block> d;
  if constexpr (!Block::has_minimum) {
    return hn::Zero(d);
  } else if constexpr (Block::length == 32) {
    return hn::Neg(splat_half(d, block.offset));
  } else {
    return multiples_of(d, block.minimum_step, factors(block, first / 8 * 8, 1).data() + first % 8);
  }
}

}  // namespace ingot::blocks::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
