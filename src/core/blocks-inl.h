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

template <class D, class Block>
HWY_INLINE hn::Vec<D> small_block_codes(D d, const Block& block, size_t column) {
  hn::Vec<D> nibbles = hn::LoadDup128(d, block.nibbles);
  if constexpr (hn::MaxLanes(D()) == 32) {
    const auto shifted = hn::ShiftRight<4>(hn::BitCast(hn::Repartition<uint16_t, D>(), nibbles));
    nibbles = hn::ConcatUpperLower(d, hn::BitCast(d, shifted), nibbles);
  }
  const hn::Vec<D> low = bit_field(d, nibbles, static_cast<int>(column / 4), 4);
  if constexpr (Block::bits == 5) {
    const auto is_set = hn::LoadMaskBits(d, block.fifth_bits + column / 8);
    return hn::Or(low, hn::IfThenElseZero(is_set, hn::Set(d, 16)));
  }
  return low;
}

/// The codes from `column`, which is a multiple of the 16 or 32 lanes of `d`.
template <class D, class Block>
HWY_INLINE hn::Vec<D> codes(D d, const Block& block, size_t column) {
  const auto group = static_cast<int>(column / 32);
  if constexpr (Block::bits == 8) {
    return hn::Xor(hn::LoadU(d, block.centred + column), hn::Set(d, 128));
  } else if constexpr (Block::length == 32) {
    return small_block_codes(d, block, column);
  } else if constexpr (Block::bits == 6) {
    const auto nibbles = hn::LoadU(d, block.nibbles + column / 128 * 64 + column % 64);
    const auto tops = hn::LoadU(d, block.top_bits + column / 128 * 32 + column % 32);
    return hn::Or(bit_field(d, nibbles, group / 2 % 2 * 4, 4),
                  bit_field(d, tops, group % 4 * 2, 2, 4));
  } else {
    const auto nibbles = hn::LoadU(d, block.nibbles + column / 64 * 32 + column % 32);
    const hn::Vec<D> low = bit_field(d, nibbles, group % 2 * 4, 4);
    if constexpr (Block::bits == 5) {
      return hn::Or(low, bit_field(d, hn::LoadU(d, block.fifth_bits + column % 32), group, 1, 4));
    }
    return low;
  }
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

/// Those of the groups from `first`.
template <class Block>
HWY_INLINE hn::Vec<GroupFloats<Block>> scales(const Block& block, size_t first) {
  const GroupFloats<Block> d;
  if constexpr (Block::length == 32) {
    return splat_half(d, block.scale);
  } else if constexpr (Block::bits == 6) {
    return multiples_of(d, block.scale_step, block.scales + first);
  } else {
    return multiples_of(d, block.scale_step, six_bit_factors(block.factors, 0).data() + first);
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
    return multiples_of(d, block.minimum_step, six_bit_factors(block.factors, 1).data() + first);
  }
}

}  // namespace ingot::blocks::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
