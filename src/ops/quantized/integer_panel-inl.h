// Weights unpacked for many rows of activations. Each lane of a panel belongs to one row of
// weights, so that a vector of them meets four broadcast activations and nothing is ever summed
// across lanes. Highway compiles this once per instruction set, hence the toggling guard.
#if defined(INGOT_INTEGER_PANEL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_INTEGER_PANEL_INL
#undef INGOT_INTEGER_PANEL_INL
#else
#define INGOT_INTEGER_PANEL_INL
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "ops/quantized/integer_dots-inl.h"
#include "ops/quantized/integer_product.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::blocks::HWY_NAMESPACE {

using PanelFloats = hn::ScalableTag<float>;
using PanelBytes = hn::ScalableTag<uint8_t>;
constexpr size_t panel_lanes = hn::MaxLanes(PanelFloats());
constexpr size_t panel_vectors = 2;
constexpr size_t panel_rows = panel_vectors * panel_lanes;
static_assert(panel_row_multiple % panel_rows == 0);

/// One group of columns of a panel.
template <size_t GroupLength>
struct PanelGroup {
  static constexpr size_t step_count = GroupLength / 4;

  uint8_t codes[step_count][panel_rows][4];
  float scales[panel_rows];
  float offsets[panel_rows];
};

/// Filling a panel writes up to this many groups beyond its end.
constexpr size_t spare_groups = 3;

/// Some columns of a vector's rows, unpacked but not yet turned.
template <size_t GroupLength>
struct Stage {
  static constexpr size_t length = 256;

  HWY_ALIGN uint8_t codes[panel_lanes][length];
  HWY_ALIGN float scales[panel_lanes][length / GroupLength];
  HWY_ALIGN float offsets[panel_lanes][length / GroupLength];
};

/// Each 16 bytes of the vector come from `stride_bytes` further on.
template <class D>
HWY_INLINE hn::Vec<D> load_apart(D d, const uint8_t* first, size_t stride_bytes) {
  if constexpr (hn::MaxLanes(D()) == 16) {
    return hn::LoadU(d, first);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d,
                       load_apart(half, first + hn::MaxLanes(d) / 32 * stride_bytes, stride_bytes),
                       load_apart(half, first, stride_bytes));
  }
}

/// Four words of each of a vector's rows become four vectors.
HWY_INLINE void turn_words(const void* source, size_t row_bytes, void* destination,
                           size_t vector_stride_bytes) {
  const PanelBytes bytes;
  const hn::Repartition<uint32_t, PanelBytes> words;
  const auto rows = [&](size_t first) HWY_ATTR {
    const uint8_t* start = static_cast<const uint8_t*>(source) + first * row_bytes;
    return hn::BitCast(words, load_apart(bytes, start, 4 * row_bytes));
  };
  const auto store_two = [&](size_t first, auto even_rows, auto odd_rows) HWY_ATTR {
    uint8_t* start = static_cast<uint8_t*>(destination) + first * vector_stride_bytes;
    hn::Store(hn::BitCast(bytes, hn::InterleaveLower(words, even_rows, odd_rows)), bytes, start);
    hn::Store(hn::BitCast(bytes, hn::InterleaveUpper(words, even_rows, odd_rows)), bytes,
              start + vector_stride_bytes);
  };
  const auto a = rows(0), b = rows(1), c = rows(2), d = rows(3);
  store_two(0, hn::InterleaveLower(words, a, c), hn::InterleaveLower(words, b, d));
  store_two(2, hn::InterleaveUpper(words, a, c), hn::InterleaveUpper(words, b, d));
}

template <size_t GroupLength>
HWY_NOINLINE void turn_stage(const Stage<GroupLength>& stage, size_t group_count, size_t first_row,
                             PanelGroup<GroupLength>* groups) {
  for (size_t group = 0; group < group_count; ++group) {
    HWY_UNROLL(2)
    for (size_t column = 0; column < GroupLength; column += 16) {
      turn_words(stage.codes[0] + group * GroupLength + column, sizeof stage.codes[0],
                 groups[group].codes[column / 4][first_row], sizeof groups->codes[0]);
    }
  }
  for (size_t group = 0; group < group_count; group += 4) {
    turn_words(stage.scales[0] + group, sizeof stage.scales[0], groups[group].scales + first_row,
               sizeof *groups);
    turn_words(stage.offsets[0] + group, sizeof stage.offsets[0], groups[group].offsets + first_row,
               sizeof *groups);
  }
}

template <class Block>
HWY_INLINE void stage_block(const Block& block, size_t lane, size_t index,
                            Stage<Block::group_length>& stage) {
  const hn::CappedTag<uint8_t, 32> bytes;
  using Dot = Dots<Block, hn::CappedTag<uint8_t, 32>>;
  HWY_UNROLL(16)
  for (size_t column = 0; column < Block::length; column += hn::MaxLanes(bytes))
    hn::Store(Dot::weights(block, column), bytes,
              stage.codes[lane] + index * Block::length + column);
  const GroupFloats<Block> d;
  HWY_UNROLL(4)
  for (size_t first = 0; first < Block::group_count; first += hn::MaxLanes(d)) {
    const size_t group = index * Block::group_count + first;
    hn::StoreU(scales(block, first), d, stage.scales[lane] + group);
    hn::StoreU(Dot::offsets(block, first), d, stage.offsets[lane] + group);
  }
}

/// Rows past `count` repeat the last.
template <class Block>
HWY_NOINLINE void fill_panel(const std::byte* weights, size_t count, size_t width,
                             PanelGroup<Block::group_length>* panel) {
  Stage<Block::group_length> stage;
  constexpr size_t staged_blocks = decltype(stage)::length / Block::length;
  const size_t blocks_per_row = width / Block::length;
  for (size_t first_row = 0; first_row < panel_rows; first_row += panel_lanes) {
    for (size_t first = 0; first < blocks_per_row; first += staged_blocks) {
      const size_t used = HWY_MIN(staged_blocks, blocks_per_row - first);
      for (size_t lane = 0; lane < panel_lanes; ++lane) {
        const Block* blocks = reinterpret_cast<const Block*>(weights) + first +
                              HWY_MIN(first_row + lane, count - 1) * blocks_per_row;
        prefetch<staged_blocks>(blocks, 2 * staged_blocks * sizeof(Block));
        for (size_t index = 0; index < used; ++index)
          stage_block(blocks[index], lane, index, stage);
      }
      turn_stage(stage, used * Block::group_count, first_row, panel + first * Block::group_count);
    }
  }
}

/// Asks memory for the next panel's weights, a few lines at a time, while this one is multiplied.
struct Forecast {
  const std::byte* next;
  const std::byte* end;

  HWY_INLINE void advance(size_t line_count) {
    for (size_t i = 0; i < line_count && next < end; ++i, next += 64)
      __builtin_prefetch(next, 0, 2);
  }
};

}  // namespace ingot::blocks::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
