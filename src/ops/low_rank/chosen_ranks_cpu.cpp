#include <cmath>

#include "kernels/chosen_ranks.h"
#include "kernels/constants/chosen_ranks.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/launch.h"
#include "ops/shared/simd.h"

// The CPU does not cut the depth. Its sums are those of the first part.

namespace ingot::kernels {
namespace {

using slang::chosen_ranks::rank_unit;
using slang::chosen_ranks::tile_rows;

struct Tile {
  uint32_t adapter;
  uint32_t row_count;
  std::array<uint32_t, tile_rows> rows;
};

size_t sum_index(const Factors& shape, size_t tile, size_t rank, size_t row) {
  return (tile * (shape.rank_total + 1) + rank) * tile_rows + row;
}

/// Adds one row's change to some columns of a stretch.
void add_change(const ExpandByAdapter& arguments, size_t number, size_t row, size_t stretch,
                size_t first_column, std::span<float> values, Scratch& scratch) {
  const auto& [shape, widths, starts, first_ranks, tiles, all_sums, weights, y, result] = arguments;
  const uint32_t adapter = elements<Tile>(tiles)[number].adapter;
  if (adapter == 0 || first_ranks[stretch] >= shape.rank_total) return;
  const Scratch::Scope scope(scratch);
  const float* sums = elements<float>(all_sums);
  const float mean =
      sums[sum_index(shape, number, shape.rank_total, row)] / static_cast<float>(shape.depth);
  const float factor = shape.scale / (shape.has_norm ? std::sqrt(mean + shape.epsilon) : 1);
  float* shrunk = scratch.floats(shape.rank);
  for (size_t i = 0; i < shape.rank; ++i)
    shrunk[i] = factor * sums[sum_index(shape, number, first_ranks[stretch] + i, row)];
  const size_t start = starts[stretch] + size_t{adapter - 1} * widths[stretch] *
                                             shape.stretches_per_layer * shape.rank;
  const float* factors =
      load_floats(weights, start + first_column * shape.rank, values.size() * shape.rank, scratch);
  // Too short for a call of `simd::dot` to pay.
  for (float& value : values) {
    std::array<float, 4> lanes{};
    for (size_t first = 0; first < shape.rank; first += lanes.size(), factors += lanes.size()) {
      for (size_t i = 0; i < lanes.size(); ++i) lanes[i] += factors[i] * shrunk[first + i];
    }
    value += (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
  }
}

}  // namespace

void run_on_host(const ShrinkByAdapter& arguments, ThreadPool& threads) {
  const Factors& shape = arguments.shape;
  const size_t depth = shape.depth;
  const size_t stride = divide_up(shape.depth, pack_size) * pack_size;
  const size_t unit_count = shape.rank_total / rank_unit;
  float* sums = elements<float>(arguments.sums);
  threads.for_each(
      shape.tile_count * unit_count, grain_for(rank_unit * depth),
      [&](size_t task, Scratch& scratch) {
        const size_t number = task / unit_count;
        const size_t first_rank = task % unit_count * rank_unit;
        const Tile& tile = elements<Tile>(arguments.tiles)[number];
        if (tile.adapter == 0) return;
        const size_t first_row = size_t{tile.adapter - 1} * shape.rank + first_rank % shape.rank;
        const float* factors = load_floats(
            arguments.weights, arguments.starts[first_rank / shape.rank] + first_row * stride,
            rank_unit * stride, scratch);
        float* x = scratch.floats(depth);
        for (size_t row = 0; row < tile.row_count; ++row) {
          copy_floats(arguments.x, tile.rows[row] * depth, depth, x);
          if (first_rank == 0)
            sums[sum_index(shape, number, shape.rank_total, row)] = simd::dot(x, x, depth);
          if (shape.has_norm)
            std::transform(x, x + depth, elements<float>(arguments.norm_weight), x,
                           std::multiplies());
          for (size_t i = 0; i < rank_unit; ++i)
            sums[sum_index(shape, number, first_rank + i, row)] =
                simd::dot(factors + i * stride, x, depth);
        }
      });
}

void run_on_host(const ExpandByAdapter& arguments, ThreadPool& threads) {
  const Factors& shape = arguments.shape;
  threads.for_each(
      size_t{shape.tile_count} * shape.groups_across, 1, [&](size_t task, Scratch& scratch) {
        const size_t number = task / shape.groups_across;
        const Tile& tile = elements<Tile>(arguments.tiles)[number];
        size_t stretch = 0;
        size_t first_column = 0;
        size_t column = task % shape.groups_across * group_size;
        for (; column >= arguments.widths[stretch]; ++stretch) {
          column -= divide_up(arguments.widths[stretch], group_size) * group_size;
          first_column += arguments.widths[stretch];
        }
        const size_t width = arguments.widths[stretch];
        const size_t count = std::min<size_t>(width - column, group_size);
        for (size_t row = 0; row < tile.row_count; ++row) {
          const Scratch::Scope scope(scratch);
          const size_t start = size_t{tile.rows[row]} * shape.y_stride + first_column + column;
          const auto changed = [&](size_t stretches_on) {
            float* values = scratch.floats(count);
            copy_floats(arguments.y, start + stretches_on * width, count, values);
            add_change(arguments, number, row, stretch + stretches_on, column, {values, count},
                       scratch);
            return values;
          };
          float* values = changed(0);
          if (!shape.is_gated) {
            store_floats(arguments.y, start, count, values);
            continue;
          }
          const float* gated = changed(1);
          for (size_t i = 0; i < count; ++i) values[i] *= gated[i] / (1 + std::exp(-values[i]));
          store_floats(arguments.result, tile.rows[row] * width + column, count, values);
        }
      });
}

}  // namespace ingot::kernels
