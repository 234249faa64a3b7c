#include "ops/low_rank/chosen_adapters.h"

#include <map>

#include "core/error.h"
#include "kernels/chosen_ranks.h"
#include "kernels/constants/chosen_ranks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

using slang::chosen_ranks::max_layers;
using slang::chosen_ranks::rank_unit;
using slang::chosen_ranks::ranks_per_group;
using slang::chosen_ranks::tile_rows;
static_assert(adapter_tile_words == slang::chosen_ranks::tile_words);

/// The layers as the kernels take them.
struct Stretches {
  using Four = std::array<uint32_t, max_layers>;

  Stretches(std::span<const StackedFactors> layers, int64_t rank, bool is_gated)
      : per_layer(is_gated && layers.size() == 1 ? 2 : 1) {
    first_ranks.fill(UINT32_MAX);
    for (size_t i = 0; const StackedFactors& layer : layers) {
      const int64_t width = layer.output_count / per_layer;
      for (int64_t half = 0; half < per_layer; ++half, ++i) {
        widths[i] = u32(width);
        b_starts[i] = u32(layer.b_start + half * width * rank);
        if (layer.is_present) first_ranks[i] = rank_total;
        if (!is_gated || i == 0) group_count += u32(divide_up(width, group_size));
      }
      if (!layer.is_present) continue;
      a_starts[rank_total / u32(rank)] = u32(layer.a_start);
      rank_total += u32(rank);
    }
  }

  uint32_t per_layer;
  uint32_t rank_total = 0;
  uint32_t group_count = 0;
  Four a_starts{};  ///< Of the layers that are present.
  Four widths{};
  Four b_starts{};
  Four first_ranks{};
};

}  // namespace

int64_t stacked_rank(int64_t rank) { return divide_up(rank, rank_unit) * rank_unit; }

int64_t most_adapter_tiles(int64_t row_count, int64_t adapter_count) {
  return std::min(row_count, (row_count + (adapter_count + 1) * (tile_rows - 1)) / tile_rows);
}

std::vector<int32_t> adapter_tiles(std::span<const int32_t> adapters, int64_t tile_count) {
  std::map<int32_t, std::vector<int32_t>> rows_of;
  for (int32_t row = 0; const int32_t adapter : adapters) rows_of[adapter].push_back(row++);
  std::vector<int32_t> words;
  for (const auto& [adapter, rows] : rows_of) {
    for (size_t first = 0; first < rows.size(); first += tile_rows) {
      const size_t count = std::min<size_t>(rows.size() - first, tile_rows);
      words.insert(words.end(), {adapter, static_cast<int32_t>(count)});
      for (size_t i = 0; i < tile_rows; ++i) words.push_back(rows[first + (i < count ? i : 0)]);
    }
  }
  words.resize(tile_count * adapter_tile_words);
  return words;
}

Tensor project_adapted_rows(const Tensor& x, const AdapterStack& stack,
                            std::span<const StackedFactors> layers, const Tensor& tiles,
                            const ProjectOptions& options, const std::function<Tensor()>& plain) {
  if (std::ssize(layers) > max_layers)
    fail("adapters cannot change {} layers at once", layers.size());
  const Device& device = x.device();
  const View rows = as_rows(x);
  const View tile_words = as_flat(tiles);
  const Stretches stretches(layers, stack.rank, options.gated);
  kernels::Factors shape{.rank = u32(stack.rank),
                         .tile_count = u32(tiles.element_count() / adapter_tile_words),
                         .part_count = u32(groups_for_packs(1, rows.shape[1])),
                         .rank_total = stretches.rank_total,
                         .depth = u32(rows.shape[1]),
                         .has_norm = options.norm_weight.defined(),
                         .epsilon = options.norm_epsilon,
                         .scale = options.scale,
                         .groups_across = stretches.group_count,
                         .is_gated = options.gated,
                         .stretches_per_layer = stretches.per_layer};
  const View sums = View::allocate(
      device, {shape.part_count, shape.tile_count, shape.rank_total + 1, tile_rows}, DType::f32);
  // Before the plain product, which can then fetch its weights meanwhile.
  launch_whole(device,
               starting_early(plan(device, kernels::shrink_by_adapter,
                                   {shape, stretches.a_starts, tile_words, rows,
                                    as_f32_vector(options.norm_weight), stack.weights.view(), sums},
                                   int64_t{shape.tile_count} * shape.part_count *
                                       (shape.rank_total / ranks_per_group))));

  Tensor unchanged = with_even_rows(plain());
  const View y = try_rows(unchanged.view()).value();
  const View result =
      options.gated ? View::allocate(device, {y.shape[0], y.shape[1] / 2}, y.dtype) : View{};
  shape.y_stride = u32(y.strides[0]);
  launch_whole(device, starting_early(
                           plan(device, kernels::expand_by_adapter,
                                {shape, stretches.widths, stretches.b_starts, stretches.first_ranks,
                                 tile_words, sums, stack.weights.view(), y, result},
                                int64_t{shape.tile_count} * stretches.group_count)));
  if (!options.gated) return unchanged;
  Shape result_shape = x.shape();
  result_shape.back() = result.shape[1];
  return Tensor(result.reshape(result_shape));
}

}  // namespace ingot
