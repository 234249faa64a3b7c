// The product of a panel with many rows of activations, in vector registers or in AMX's tiles. Both
// give the same bits. Highway compiles this once per instruction set, hence the toggling guard.
#if defined(INGOT_INTEGER_TILES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_INTEGER_TILES_INL
#undef INGOT_INTEGER_TILES_INL
#else
#define INGOT_INTEGER_TILES_INL
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "device/cpu/amx.h"
#include "device/cpu/thread_pool.h"
#include "ops/quantized/integer_panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::blocks::HWY_NAMESPACE {

// A tile's partial sums take half of the registers.
constexpr size_t tile_rows = HWY_REGISTERS / 2 / panel_vectors;

/// All that a product with a panel needs to know of a format, so that formats share their code.
template <size_t GroupLength, int Bits, bool HasOffsets>
struct PanelFormat {
  static constexpr size_t group_length = GroupLength;
  static constexpr size_t group_count = 1;
  static constexpr int bits = Bits;
  static constexpr bool has_minimum = HasOffsets;
  static constexpr int zero = 0;

  using Group = PanelGroup<GroupLength>;
};

template <class Block>
using PanelFormatOf =
    PanelFormat<Block::group_length,
                dot_instruction == DotInstruction::unsigned_quads ? 8 : HWY_MAX(Block::bits, 4),
                Dots<Block, PanelBytes>::has_offsets>;

/// Where a panel's products go.
struct Products {
  float* first;
  size_t stride;
  size_t count;  ///< In each row.
};

/// The products so far of the first `Rows` rows of `x`.
template <size_t Rows, class Format>
class Results {
 public:
  HWY_INLINE explicit Results(const RoundedRows& x)
      : scales_(x.scales(0)), sums_(x.sums(0)), stride_(x.row_bytes() / sizeof(float)) {}

  /// Takes the integer dot products of group `index` for one vector.
  template <typename Integers>
  HWY_INLINE void add(const Format::Group& group, size_t index, size_t row, size_t part,
                      Integers dots) {
    const PanelFloats d;
    const size_t lane = part * panel_lanes;
    const size_t at = row * stride_ + index;
    const auto scale = hn::Mul(hn::Load(d, group.scales + lane), hn::Set(d, scales_[at]));
    auto result = hn::MulAdd(hn::ConvertTo(d, dots), scale, hn::Load(d, values_[row] + lane));
    if constexpr (Format::has_minimum)
      result = hn::NegMulAdd(hn::Load(d, group.offsets + lane), hn::Set(d, sums_[at]), result);
    hn::Store(result, d, values_[row] + lane);
  }

  HWY_INLINE void settle() { keep_in_memory(values_); }

  HWY_INLINE void write(const Products& products) const {
    for (size_t row = 0; row < Rows; ++row) {
      float* own = products.first + row * products.stride;
      products.count == panel_rows
          ? hwy::CopyBytes<sizeof values_[0]>(values_[row], own)
          : hwy::CopyBytes(values_[row], own, products.count * sizeof(float));
    }
  }

 private:
  HWY_ALIGN float values_[Rows][panel_rows] = {};
  const float* scales_;
  const float* sums_;
  size_t stride_;
};

template <size_t Rows, typename Visit>
HWY_INLINE void for_each_in_tile(const Visit& visit) {
  HWY_UNROLL(16)
  for (size_t row = 0; row < Rows; ++row) {
    HWY_UNROLL(2)
    for (size_t part = 0; part < panel_vectors; ++part) visit(row, part);
  }
}

/// The integer dot products of one group, for `Rows` rows of activations.
template <size_t Rows, class Format, typename Totals>
HWY_INLINE void multiply_group(const typename Format::Group& group, const int8_t* x,
                               size_t x_stride, Totals& totals) {
  using Dot = Dots<Format, PanelBytes>;
  const typename Dot::Integers integers;
  constexpr size_t step_count = Format::Group::step_count;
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

template <size_t Rows, class Format>
HWY_NOINLINE void multiply_in_registers(const RoundedRows& x, const typename Format::Group* panel,
                                        const Products& products, Forecast& coming) {
  Results<Rows, Format> results(x);
  Forecast forecast = coming;
  const size_t stride = x.row_bytes();
  const size_t group_count = x.width / Format::group_length;
  const int8_t* codes = x.codes(0);
  for (size_t index = 0; index < group_count; ++index) {
    forecast.advance(Format::group_length / 8);
    hn::Vec<hn::RebindToSigned<PanelFloats>> totals[Rows][panel_vectors];
    multiply_group<Rows, Format>(panel[index], codes + index * Format::group_length, stride,
                                 totals);
    for_each_in_tile<Rows>([&](size_t row, size_t part) HWY_ATTR {
      results.add(panel[index], index, row, part, totals[row][part]);
    });
    results.settle();
  }
  results.write(products);
  coming = forecast;
}

/// In tiles of `Rows`, and what remains in lower ones.
template <size_t Rows, class Format>
HWY_INLINE void multiply_rows(const RoundedRows& x, size_t row, const typename Format::Group* panel,
                              Products products, Forecast& forecast) {
  for (; row + Rows <= x.count; row += Rows, products.first += Rows * products.stride)
    multiply_in_registers<Rows, Format>(x.some(row, Rows), panel, products, forecast);
  if constexpr (Rows > 1) multiply_rows<Rows / 2, Format>(x, row, panel, products, forecast);
}

// A panel's codes lie as AMX wants its second operand. Tiles 0 to 3 have the sums of two groups, 4
// and 5 their activations, and 6 and 7 the halves of the panel.

template <size_t GroupLength>
constexpr amx::Config tile_config() {
  amx::Config config;
  for (int tile = 0; tile < 8; ++tile) {
    config.rows[tile] = tile < 6 ? amx::max_rows : GroupLength / 4;
    config.row_bytes[tile] = tile == 4 || tile == 5 ? GroupLength : amx::max_row_bytes;
  }
  return config;
}

template <int Turn, class Group, class Unit>
HWY_INLINE void multiply_group_in_tiles(Unit& unit, const Group& group, const int8_t* x,
                                        size_t x_stride,
                                        int32_t (&dots)[amx::max_rows][panel_rows]) {
  unit.load(amx::Tile<4 + Turn>(), x, x_stride);
  const auto multiply = [&](auto sums, auto weights, size_t lane) HWY_ATTR {
    unit.load(weights, group.codes[0][lane], sizeof group.codes[0]);
    unit.clear(sums);
    unit.multiply(sums, amx::Tile<4 + Turn>(), weights);
  };
  multiply(amx::Tile<2 * Turn>(), amx::Tile<6>(), 0);
  multiply(amx::Tile<2 * Turn + 1>(), amx::Tile<7>(), panel_lanes);
  unit.store(amx::Tile<2 * Turn>(), dots[0], sizeof dots[0]);
  unit.store(amx::Tile<2 * Turn + 1>(), dots[0] + panel_lanes, sizeof dots[0]);
}

template <class Format, class Unit>
HWY_NOINLINE void multiply_in_tiles(Unit& unit, const RoundedRows& x,
                                    const typename Format::Group* panel, const Products& products,
                                    Forecast& forecast) {
  // The vector unit scales a group's sums while the tiles are this many groups ahead.
  constexpr size_t lead = 2;
  HWY_ALIGN int32_t dots[2 * lead][amx::max_rows][panel_rows];
  Results<amx::max_rows, Format> results(x);
  const size_t stride = x.row_bytes();
  const size_t group_count = x.width / Format::group_length;
  for (size_t ahead = 0; ahead < group_count + lead; ++ahead) {
    forecast.advance(Format::group_length / 4);
    if (ahead < group_count) {
      const int8_t* codes = x.codes(0) + ahead * Format::group_length;
      auto& own = dots[ahead % (2 * lead)];
      ahead % 2 == 0 ? multiply_group_in_tiles<0>(unit, panel[ahead], codes, stride, own)
                     : multiply_group_in_tiles<1>(unit, panel[ahead], codes, stride, own);
    }
    if (ahead < lead) continue;
    const size_t index = ahead - lead;
    for_each_in_tile<amx::max_rows>([&](size_t row, size_t part) HWY_ATTR {
      results.add(panel[index], index, row, part,
                  hn::Load(hn::RebindToSigned<PanelFloats>(),
                           dots[index % (2 * lead)][row] + part * panel_lanes));
    });
  }
  results.write(products);
}

/// Returns how many rows it took.
template <class Format, class Unit>
HWY_INLINE size_t multiply_rows_in_tiles(Unit& unit, const RoundedRows& x,
                                         const typename Format::Group* panel, Products products,
                                         Forecast& forecast) {
  static constexpr amx::Config config = tile_config<Format::group_length>();
  constexpr size_t height = amx::max_rows;
  unit.configure(config);
  size_t row = 0;
  for (; row + height <= x.count; row += height, products.first += height * products.stride)
    multiply_in_tiles<Format>(unit, x.some(row, height), panel, products, forecast);
  unit.release();
  return row;
}

template <class Format>
using PanelFiller = void (*)(const std::byte*, size_t, size_t, typename Format::Group*);

template <class Format>
HWY_NOINLINE void multiply_in_panels(const RoundedRows& x, const WeightRows& weights,
                                     PanelFiller<Format> fill, float* products, Scratch& scratch,
                                     [[maybe_unused]] amx::StandIn* stand_in) {
  using Group = Format::Group;
  const Scratch::Scope scope(scratch);
  auto* panel = reinterpret_cast<Group*>(
      scratch.floats((x.group_count() + spare_groups) * sizeof(Group) / sizeof(float)));
  const size_t row_bytes = size_of(weights.dtype, static_cast<int64_t>(x.width));
  for (size_t first = 0; first < weights.count; first += panel_rows) {
    const size_t used = std::min(panel_rows, weights.count - first);
    fill(weights.data + first * row_bytes, used, x.width, panel);
    const std::byte* next = first + used == weights.count && weights.next != nullptr
                                ? weights.next
                                : weights.data + (first + used) * row_bytes;
    Forecast forecast{next, next + panel_rows * row_bytes};
    Products own{products + first, weights.count, used};
    size_t row = 0;
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3_DL
    if (stand_in != nullptr) {
      row = multiply_rows_in_tiles<Format>(*stand_in, x, panel, own, forecast);
    } else if (amx::Unit unit; x.count >= amx::max_rows && amx::is_granted()) {
      row = multiply_rows_in_tiles<Format>(unit, x, panel, own, forecast);
    }
    own.first += row * own.stride;
#endif
    multiply_rows<tile_rows, Format>(x, row, panel, own, forecast);
  }
}

}  // namespace ingot::blocks::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
