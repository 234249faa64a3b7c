// VNNI does nothing for floats, so the rest of the library is built without this target.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE | HWY_RVV)

#include <algorithm>

#include "device/cpu/thread_pool.h"
#include "ops/quantized/integer_product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/quantized/integer_kernels_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/quantized/integer_dots-inl.h"
#include "ops/quantized/integer_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::blocks::HWY_NAMESPACE {

// How far ahead of its loads a streaming thread asks for weights: memory's latency times the
// bandwidth of one core.
constexpr size_t prefetch_bytes = 2048;
// Rows are read from this many places in turn, as the processor then fetches ahead in each.
constexpr size_t stream_count = 4;

template <size_t GroupLength>
void round_groups(const float* values, const RoundedRows& rows, size_t row, Range columns) {
  const hn::CappedTag<float, GroupLength> d;
  const hn::Rebind<int8_t, decltype(d)> bytes;
  int8_t* codes = rows.codes(row) + columns.begin;
  float* scales = rows.scales(row) + columns.begin / GroupLength;
  float* sums = rows.sums(row) + columns.begin / GroupLength;
  for (size_t group = 0; group < columns.size() / GroupLength; ++group) {
    const size_t first = group * GroupLength;
    auto largest = hn::Zero(d);
    auto total = hn::Zero(d);
    for (size_t i = first; i < first + GroupLength; i += hn::Lanes(d)) {
      largest = hn::Max(largest, hn::Abs(hn::LoadU(d, values + i)));
    }
    // The floor keeps the reciprocal finite.
    const float scale = std::max(hn::ReduceMax(d, largest) / 127, 1e-30F);
    const auto reciprocal = hn::Set(d, 1 / scale);
    for (size_t i = first; i < first + GroupLength; i += hn::Lanes(d)) {
      const auto rounded = hn::Round(hn::Mul(hn::LoadU(d, values + i), reciprocal));
      total = hn::Add(total, rounded);
      hn::StoreU(
          hn::DemoteTo(bytes, hn::ConvertInRangeTo(hn::RebindToSigned<decltype(d)>(), rounded)),
          bytes, codes + i);
    }
    sums[group] = scale * hn::ReduceSum(d, total);
    // A value that is not finite spoils the sum, and through this the product.
    scales[group] = scale + 0 * sums[group];
  }
}

/// A row of weights times one of activations. Vectors run along the row.
template <class Block>
class StreamedDot {
 public:
  HWY_INLINE StreamedDot(const RoundedRows& x, size_t row)
      : codes_(x.codes(row)),
        scales_(x.scales(row)),
        sums_(x.sums(row)),
        block_count_(x.width / Block::length) {}

  /// Meanwhile asks memory for the row `coming`.
  HWY_INLINE float operator()(const Block* row, const Block* coming) const {
    // Two chains of each sum, as a multiply-add waits several cycles for the one before.
    Vector even = hn::Zero(floats), odd = even;
    Offsets even_offsets = hn::Zero(groups), odd_offsets = even_offsets;
    size_t block = 0;
    if constexpr (Block::group_count == 1) {
      for (; block + 2 <= block_count_; block += 2) {
        prefetch<2>(coming + block, 0);
        add_block(row, block, even, odd, even_offsets);
        add_block(row, block + 1, odd, even, odd_offsets);
      }
    }
    for (; block < block_count_; ++block) {
      prefetch(coming + block, 0);
      add_block(row, block, even, odd, even_offsets);
    }
    return hn::ReduceSum(floats, hn::Add(even, odd)) -
           hn::ReduceSum(groups, hn::Add(even_offsets, odd_offsets));
  }

 private:
  using Bytes = hn::CappedTag<uint8_t, 32>;
  using Dot = Dots<Block, Bytes>;
  static constexpr size_t step = hn::MaxLanes(Bytes());
  static constexpr hn::Repartition<float, Bytes> floats{};
  static constexpr GroupFloats<Block> groups{};
  using Vector = hn::Vec<hn::Repartition<float, Bytes>>;
  using Offsets = hn::Vec<GroupFloats<Block>>;

  HWY_INLINE void add_block(const Block* row, size_t index, Vector& even, Vector& odd,
                            Offsets& offsets) const {
    const Block& block = row[index];
    float factors[Block::group_count];
    HWY_UNROLL(4)
    for (size_t first = 0; first < Block::group_count; first += hn::MaxLanes(groups)) {
      const size_t group = index * Block::group_count + first;
      hn::StoreU(hn::Mul(scales(block, first), hn::LoadU(groups, scales_ + group)), groups,
                 factors + first);
      if constexpr (Dot::has_offsets) {
        offsets = hn::MulAdd(Dot::offsets(block, first), hn::LoadU(groups, sums_ + group), offsets);
      }
    }
    // Broadcasts from memory cost only a load, where those from registers would cost shuffles.
    if constexpr (Block::group_count > 1) keep_in_memory(factors);

    HWY_UNROLL(16)
    for (size_t column = 0; column < Block::length; column += step) {
      const auto x = hn::LoadU(typename Dot::Signed(), codes_ + index * Block::length + column);
      const auto dots = Dot::finish(
          Dot::add(hn::Zero(typename Dot::PartialTag()), Dot::weights(block, column), x));
      const float* factor = factors + column / Block::group_length;
      Vector scale = hn::Set(floats, factor[0]);
      if constexpr (step > Block::group_length) {
        scale = hn::ConcatUpperLower(floats, hn::Set(floats, factor[1]), scale);
      }
      Vector& sum = column / step % 2 == 0 ? even : odd;
      sum = hn::MulAdd(hn::ConvertTo(floats, dots), scale, sum);
    }
  }

  const int8_t* codes_;
  const float* scales_;
  const float* sums_;
  size_t block_count_;
};

template <class Block>
void multiply_streaming(const RoundedRows& x, const WeightRows& weights, float* products) {
  const size_t blocks_per_row = x.width / Block::length;
  const size_t count = weights.count;
  const auto* first = reinterpret_cast<const Block*>(weights.data);
  const Block* next = weights.next != nullptr ? reinterpret_cast<const Block*>(weights.next)
                                              : first + count * blocks_per_row;
  const size_t lead = hwy::DivCeil(prefetch_bytes, HWY_MAX(blocks_per_row, 1) * sizeof(Block));
  const size_t share = count / stream_count;
  const auto row_at = [&](size_t turn) {
    return turn < share * stream_count ? turn % stream_count * share + turn / stream_count : turn;
  };
  for (size_t turn = 0; turn < count; ++turn) {
    const size_t i = row_at(turn);
    const Block* coming = turn + lead < count ? first + row_at(turn + lead) * blocks_per_row
                                              : next + row_at(turn + lead - count) * blocks_per_row;
    for (size_t row = 0; row < x.count; ++row)
      products[row * count + i] = StreamedDot<Block>(x, row)(first + i * blocks_per_row, coming);
  }
}

void round_any(const float* values, const RoundedRows& rows, size_t row, Range columns) {
  if (rows.group_length == 16) return round_groups<16>(values, rows, row, columns);
  round_groups<32>(values, rows, row, columns);
}

void multiply_any(const RoundedRows& x, const WeightRows& weights, float* products,
                  Scratch& scratch, amx::StandIn* stand_in) {
  visit(weights.dtype, [&]<class Block>(const Block*) {
    if (x.count <= max_streamed_rows) return multiply_streaming<Block>(x, weights, products);
    multiply_in_panels<PanelFormatOf<Block>>(x, weights, fill_panel<Block>, products, scratch,
                                             stand_in);
  });
}

}  // namespace ingot::blocks::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot {
namespace blocks {

HWY_EXPORT(round_any);
HWY_EXPORT(multiply_any);

}  // namespace blocks

void round_row(const float* values, const RoundedRows& rows, size_t row, Range columns) {
  using namespace blocks;
  HWY_DYNAMIC_DISPATCH(round_any)(values, rows, row, columns);
}

void multiply_rounded(const RoundedRows& x, const WeightRows& weights, float* products,
                      Scratch& scratch, amx::StandIn* stand_in) {
  using namespace blocks;
  HWY_DYNAMIC_DISPATCH(multiply_any)(x, weights, products, scratch, stand_in);
}

}  // namespace ingot
#endif
