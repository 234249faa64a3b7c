// The product for many rows of activations. Weights are unpacked into a panel in which each lane
// belongs to one row, so that a vector of them meets four broadcast activations and nothing is ever
// summed across lanes. Highway compiles this once per instruction set, hence the toggling guard.
#if defined(INGOT_INTEGER_PANEL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_INTEGER_PANEL_INL
#undef INGOT_INTEGER_PANEL_INL
#else
#define INGOT_INTEGER_PANEL_INL
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "device/cpu/thread_pool.h"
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
// A tile's partial sums take half of the registers.
constexpr size_t tile_rows = HWY_REGISTERS / 2 / panel_vectors;

/// One group of columns of a panel.
template <class Block>
struct PanelGroup {
  static constexpr size_t step_count = Block::group_length / 4;

  uint8_t codes[step_count][panel_rows][4];
  float scales[panel_rows];
  float offsets[panel_rows];
};

/// Unpacks one block of each of four rows, which are those from `first_row` of the panel.
template <class Block>
HWY_INLINE void fill_groups(const Block* const (&blocks)[4], size_t first_row,
                            PanelGroup<Block>* groups) {
  using Dot = Dots<Block, hn::Full128<uint8_t>>;
  const hn::Full128<uint8_t> bytes;
  const hn::Full128<uint32_t> quads;
  HWY_UNROLL(16)
  for (size_t column = 0; column < Block::length; column += 16) {
    const auto row = [&](size_t i)
                         HWY_ATTR { return hn::BitCast(quads, Dot::weights(*blocks[i], column)); };
    const auto store_steps = [&](size_t step, auto even_rows, auto odd_rows) HWY_ATTR {
      auto* steps = groups[column / Block::group_length].codes + column % Block::group_length / 4;
      hn::Store(hn::BitCast(bytes, hn::InterleaveLower(quads, even_rows, odd_rows)), bytes,
                steps[step][first_row]);
      hn::Store(hn::BitCast(bytes, hn::InterleaveUpper(quads, even_rows, odd_rows)), bytes,
                steps[step + 1][first_row]);
    };
    const auto a = row(0), b = row(1), c = row(2), d = row(3);
    store_steps(0, hn::InterleaveLower(quads, a, c), hn::InterleaveLower(quads, b, d));
    store_steps(2, hn::InterleaveUpper(quads, a, c), hn::InterleaveUpper(quads, b, d));
  }

  const GroupFloats<Block> d;
  for (size_t i = 0; i < 4; ++i) {
    float row_scales[Block::group_count];
    float row_offsets[Block::group_count];
    HWY_UNROLL(4)
    for (size_t first = 0; first < Block::group_count; first += hn::MaxLanes(d)) {
      hn::StoreU(scales(*blocks[i], first), d, row_scales + first);
      hn::StoreU(Dot::offsets(*blocks[i], first), d, row_offsets + first);
    }
    for (size_t group = 0; group < Block::group_count; ++group) {
      groups[group].scales[first_row + i] = row_scales[group];
      groups[group].offsets[first_row + i] = row_offsets[group];
    }
  }
}

/// Rows past `count` repeat the last.
template <class Block>
HWY_NOINLINE void fill_panel(const Block* weights, size_t count, size_t blocks_per_row,
                             PanelGroup<Block>* panel) {
  for (size_t first = 0; first < panel_rows; first += 4) {
    const Block* blocks[4];
    for (size_t i = 0; i < 4; ++i) {
      blocks[i] = weights + std::min(first + i, count - 1) * blocks_per_row;
    }
    for (size_t index = 0; index < blocks_per_row; ++index) {
      fill_groups(blocks, first, panel + index * Block::group_count);
      for (const Block*& block : blocks) prefetch(block++, 4 * blocks_per_row * sizeof(Block));
    }
  }
}

template <size_t Rows, typename Visit>
HWY_INLINE void for_each_in_tile(const Visit& visit) {
  HWY_UNROLL(8)
  for (size_t row = 0; row < Rows; ++row) {
    HWY_UNROLL(2)
    for (size_t part = 0; part < panel_vectors; ++part) visit(row, part);
  }
}

/// The integer dot products of one group, for `Rows` rows of activations.
template <size_t Rows, class Block, typename Totals>
HWY_INLINE void multiply_group(const PanelGroup<Block>& group, const int8_t* x, size_t x_stride,
                               Totals& totals) {
  using Dot = Dots<Block, PanelBytes>;
  const typename Dot::Integers integers;
  constexpr size_t step_count = PanelGroup<Block>::step_count;
  constexpr size_t stretch = HWY_MIN(Dot::max_steps, step_count);
  for_each_in_tile<Rows>([&](size_t row, size_t part)
                             HWY_ATTR { totals[row][part] = hn::Zero(integers); });
  HWY_UNROLL(8)
  for (size_t first = 0; first < step_count; first += stretch) {
    typename Dot::Partial sums[Rows][panel_vectors];
    HWY_UNROLL(8)
    for (size_t step = first; step < first + stretch; ++step) {
      for_each_in_tile<Rows>([&](size_t row, size_t part) HWY_ATTR {
        int32_t quad;
        hwy::CopyBytes<4>(x + row * x_stride + 4 * step, &quad);
        auto& sum = sums[row][part];
        sum = Dot::add(step == first ? hn::Zero(typename Dot::PartialTag()) : sum,
                       hn::Load(PanelBytes(), group.codes[step][part * panel_lanes]),
                       hn::BitCast(typename Dot::Signed(), hn::Set(integers, quad)));
        if (step + 1 < first + stretch) return keep_in_register(sum);
        totals[row][part] = hn::Add(totals[row][part], Dot::finish(sum));
        keep_in_register(totals[row][part]);
      });
    }
  }
}

/// Writes `count` products for each of the first `Rows` rows of `x`.
template <size_t Rows, class Block>
HWY_NOINLINE void multiply_tile(const RoundedRows& x, const PanelGroup<Block>* panel, size_t count,
                                float* products, size_t product_stride) {
  using Dot = Dots<Block, PanelBytes>;
  const PanelFloats d;
  const size_t stride = x.row_bytes();
  const int8_t* x_codes = x.codes(0);
  const float* x_scales = x.scales(0);
  const float* x_sums = x.sums(0);

  HWY_ALIGN float results[Rows][panel_rows] = {};
  for (size_t index = 0; index < x.width / Block::group_length; ++index) {
    const PanelGroup<Block>& group = panel[index];
    hn::Vec<typename Dot::Integers> totals[Rows][panel_vectors];
    multiply_group<Rows>(group, x_codes + index * Block::group_length, stride, totals);
    for_each_in_tile<Rows>([&](size_t row, size_t part) HWY_ATTR {
      const size_t lane = part * panel_lanes;
      const size_t at = row * (stride / sizeof(float)) + index;
      const auto scale = hn::Mul(hn::Load(d, group.scales + lane), hn::Set(d, x_scales[at]));
      auto result =
          hn::MulAdd(hn::ConvertTo(d, totals[row][part]), scale, hn::Load(d, results[row] + lane));
      if constexpr (Dot::has_offsets) {
        result = hn::NegMulAdd(hn::Load(d, group.offsets + lane), hn::Set(d, x_sums[at]), result);
      }
      hn::Store(result, d, results[row] + lane);
    });
    keep_in_memory(results);
  }
  for (size_t row = 0; row < Rows; ++row) {
    std::copy_n(results[row], count, products + row * product_stride);
  }
}

template <class Block>
void multiply_in_panels(const RoundedRows& x, const Block* weights, size_t count, float* products,
                        Scratch& scratch) {
  const Scratch::Scope scope(scratch);
  const size_t blocks_per_row = x.width / Block::length;
  auto* panel = reinterpret_cast<PanelGroup<Block>*>(
      scratch.floats(x.group_count() * sizeof(PanelGroup<Block>) / sizeof(float)));
  for (size_t first = 0; first < count; first += panel_rows) {
    const size_t used = std::min(panel_rows, count - first);
    fill_panel(weights + first * blocks_per_row, used, blocks_per_row, panel);
    size_t row = 0;
    for (; row + tile_rows <= x.count; row += tile_rows) {
      multiply_tile<tile_rows>(x.some(row, tile_rows), panel, used, products + row * count + first,
                               count);
    }
    for (; row < x.count; ++row) {
      multiply_tile<1>(x.some(row, 1), panel, used, products + row * count + first, count);
    }
  }
}

}  // namespace ingot::blocks::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
