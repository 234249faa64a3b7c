#include "core/blocks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/blocks.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::blocks::HWY_NAMESPACE {

template <class Block>
HWY_INLINE void unpack_block(const Block& block, float* HWY_RESTRICT values) {
  const GroupFloats<Block> groups;
  float group_scales[Block::group_count];
  float group_minimums[Block::group_count];
  for (size_t first = 0; first < Block::group_count; first += hn::Lanes(groups)) {
    hn::StoreU(scales(block, first), groups, group_scales + first);
    hn::StoreU(minimums(block, first), groups, group_minimums + first);
  }

  const hn::CappedTag<uint8_t, 32> bytes;
  uint8_t all_codes[Block::length];
  HWY_UNROLL(16)
  for (size_t column = 0; column < Block::length; column += hn::MaxLanes(bytes)) {
    hn::StoreU(codes(bytes, block, column), bytes, all_codes + column);
  }

  // Every product fits a float exactly, so fusing it with the subtraction changes no bit.
  const hn::CappedTag<float, Block::group_length> d;
  const hn::RebindToSigned<decltype(d)> integers;
  for (size_t column = 0; column < Block::length; column += hn::Lanes(d)) {
    const size_t group = column / Block::group_length;
    const auto narrow = hn::LoadU(hn::Rebind<uint8_t, decltype(d)>(), all_codes + column);
    const auto centred = hn::Sub(hn::PromoteTo(integers, narrow), hn::Set(integers, Block::zero));
    hn::StoreU(hn::MulSub(hn::ConvertTo(d, centred), hn::Set(d, group_scales[group]),
                          hn::Set(d, group_minimums[group])),
               d, values + column);
  }
}

template <class Block>
void unpack_all(const Block* blocks, float* destination, size_t count) {
  for (size_t i = 0; i < count; i += Block::length) unpack_block(*blocks++, destination + i);
}

void unpack_any(DType dtype, const std::byte* source, float* destination, size_t count) {
  visit(dtype, [&]<class Block>(const Block*) {
    unpack_all(reinterpret_cast<const Block*>(source), destination, count);
  });
}

}  // namespace ingot::blocks::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::blocks {

HWY_EXPORT(unpack_any);

void unpack(DType dtype, const std::byte* source, float* destination, size_t count) {
  HWY_DYNAMIC_DISPATCH(unpack_any)(dtype, source, destination, count);
}

}  // namespace ingot::blocks
#endif
