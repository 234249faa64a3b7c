// Attention for runs of rows, on tensor cores and straight from the pages. A group takes a tile of
// the lines that share one key head, once for each sequence among them. Its two halves take turns:
// while one scores a tile of keys and weighs the values before it, the other takes exponentials.
// Meanwhile the next tiles are on their way, on Hopper through a third group of warps.
// includes: cache_attention
// targets: cuda80
// variants: HEAD_SIZE=64|128|256 BITS=16|8 WARP_GROUPS=2
// targets: hopper
// variants: HEAD_SIZE=64|128|256 BITS=16|8 WARP_GROUPS=3

#define HOPPER (WARP_GROUPS == 3)
#include "ops/cache/tile_fetcher.cuh"

namespace {

constexpr uint attending_threads = 256;
constexpr float log2_e = 1.44269504F;
// A maximum stays until a score exceeds it by this much, which a weight in f16 has room for.
constexpr float spare_doublings = 6;

/// Ends a turn. Threads come here from different places.
__device__ void meet() { asm volatile("barrier.sync 1;" ::: "memory"); }

/// Of a lane's two lines. The maxima are of products that have not been scaled.
struct Softmax {
  ScoreRule rule;
  uint positions[2];
  float maxima[2] = {no_score, no_score};
  float sums[2] = {};
  float shrinks[2] = {};

  /// Turns products into exponentials. Only a tile at an edge has any that a line may not see.
  __device__ void take(Scores& scores, uint first_key, bool is_at_edge) {
    if (rule.cap != 0) for_each(scores, [&](float& x, uint, uint) { x = capped(rule, x); });
    if (is_at_edge) {
      const uint window = rule.window != 0 ? rule.window : INT32_MAX;
      for_each(scores, [&](float& x, uint line, uint key) {
        if (positions[line] - (first_key + key) >= window) x = -INFINITY;
      });
    }
    float raised[2] = {maxima[0], maxima[1]};
    for_each(scores, [&](float x, uint line, uint) { raised[line] = fmaxf(raised[line], x); });
    const float scale = rule.scale * log2_e;
#pragma unroll
    for (uint line = 0; line < 2; ++line) {
      raised[line] = largest_in_row(raised[line]);
      if ((raised[line] - maxima[line]) * scale < spare_doublings) raised[line] = maxima[line];
      shrinks[line] = exp2f((maxima[line] - raised[line]) * scale);
      maxima[line] = raised[line];
      sums[line] *= shrinks[line];
    }
    for_each(scores, [&](float& x, uint line, uint) {
      sums[line] += x = exp2f(x * scale - raised[line] * scale);
    });
  }

  /// After the first tiles, few raise a maximum.
  __device__ void shrink(Results& results) const {
    if (__all_sync(whole_warp, shrinks[0] == 1 && shrinks[1] == 1)) return;
    for_each(results, [&](float& x, uint line, uint) { x *= shrinks[line]; });
  }

  template <uint Count, typename Visit>
  __device__ static void for_each(float (&sums)[Count][4], Visit visit) {
#pragma unroll
    for (uint i = 0; i < 4 * Count; ++i)
      visit(sums[i / 4][i % 4], i / 2 % 2, i / 4 * 8 + lane() % 4 * 2 + i % 2);
  }
};

__device__ void narrow_weights(Weights& weights, const Scores& scores) {
#pragma unroll
  for (uint i = 0; i < tile_keys / 4; ++i)
    weights[i / 4][i % 4] = f16::pack(scores[i / 2][i % 2 * 2], scores[i / 2][i % 2 * 2 + 1]);
}

/// `first_position` is the first row's.
template <typename OwnFetcher>
__device__ void attend(Results& results, Softmax& softmax, Shared& shared, OwnFetcher fetcher,
                       Keys keys, uint first_position) {
  const uint seen_by_all = first_visible(softmax.rule, keys.end - 1);
  const auto next_turn = [&](bool is_last) {
    fetcher.finish();
    meet();
    if (!is_last) fetcher.start();
  };
  Scores scores;
  Weights weights;
  fetcher.start();
  next_turn(false);
  start_scores(scores, shared.queries, shared.keys[0]);
  finish_products(scores);

  const bool lags = __shfl_sync(whole_warp, threadIdx.x >= attending_threads / 2, 0);
  uint tile = 0;
  while (true) {
    const uint first = keys.first_of(tile);
    const bool is_last = first + tile_keys >= keys.end;
    if (lags) next_turn(is_last);
    softmax.take(scores, first, first < seen_by_all || first + tile_keys > first_position + 1);
    softmax.shrink(results);
    narrow_weights(weights, scores);
    if (!lags) next_turn(is_last);
    if (is_last) break;

    start_scores(scores, shared.queries, shared.keys[(tile + 1) % 2]);
    start_results(results, weights, shared.values[tile++ % 2]);
    finish_products(scores);
    finish_products(results);
  }
  start_results(results, weights, shared.values[tile % 2]);
  finish_products(results);
}

/// A group's tile of lines.
struct Lines {
  CacheShape shape;
  uint first_row;  ///< Of all the tiles.
  uint key_head;
  uint first;

  __device__ uint sharing() const { return shape.head_count / shape.key_head_count; }
  __device__ uint row_of(uint line) const { return first_row + (first + line) / sharing(); }
  __device__ uint head_of(uint line) const {
    return key_head * sharing() + (first + line) % sharing();
  }
  /// Lines beyond the pass repeat its last row.
  __device__ uint index_of(uint line) const {
    return (min(row_of(line), shape.row_count - 1) * shape.head_count + head_of(line)) *
           shape.head_size;
  }

  /// Calls `visit(row, count, position, keys)` for the rows of each sequence, in every thread.
  template <typename Visit>
  __device__ void for_each_run(ScoreRule rule, const i32* places, const i32* tables,
                               Visit visit) const {
    const i32* sequences = places + shape.row_count;
    const uint end = min(row_of(tile_lines - 1) + 1, shape.row_count);
    for (uint row = row_of(0), count = 0; row < end; row += count) {
      const uint position = __shfl_sync(whole_warp, places[row], 0);
      const i32 sequence = sequences[row];
      count =
          __syncthreads_count(row + threadIdx.x < end && sequences[row + threadIdx.x] == sequence);
      visit(row, count, position,
            Keys{tables + sequence * shape.table_length, first_visible(rule, position),
                 position + count});
    }
  }

  /// Columns beyond a head meet zeros among the keys.
  template <typename Element>
  __device__ void stage(const Element* queries, Tile<tile_lines>& room) const {
    constexpr uint sweep_lines = attending_threads / head_packs;
    const uint pack = threadIdx.x % head_packs;
    const uint own = threadIdx.x / head_packs;
    Vector<Element, 8> packs[tile_lines / sweep_lines];
#pragma unroll
    for (uint i = 0; i < tile_lines / sweep_lines; ++i) {
      packs[i] = Vector<Element, 8>::at(queries + index_of(i * sweep_lines + own) +
                                        min(8 * pack, shape.head_size - 8));
    }
#pragma unroll
    for (uint i = 0; i < tile_lines / sweep_lines; ++i)
      *room.at(i * sweep_lines + own, pack) = halves_of(packs[i]);
    publish_shared();
  }

  /// For one `half` of a lane's results.
  template <typename Element>
  __device__ void store(Element* output, uint line, const Results& results, uint half,
                        float factor) const {
    Element* start = output + index_of(line) + lane() % 4 * 2;
#pragma unroll
    for (uint pack = 0; pack < head_packs; ++pack) {
      if (8 * pack >= shape.head_size) break;
      store_pair(start + 8 * pack, results[pack][2 * half] * factor,
                 results[pack][2 * half + 1] * factor);
    }
  }
};

}  // namespace

/// It takes the rows of the pass from `first_row` on.
extern "C" __global__ __launch_bounds__(128 * WARP_GROUPS, 1) void attend_by_tile(
    CacheShape shape, ScoreRule rule, uint first_row, uint row_type, Input<i32> queries,
    Input<f32> sinks, Input<i32> places, Input<i32> tables, Input<i32> cache, Output<i32> output) {
  extern __shared__ __align__(1024) uint4 room[];
  Shared& shared = *reinterpret_cast<Shared*>(room);
  const uint line_count = (shape.row_count - first_row) * (shape.head_count / shape.key_head_count);
  const uint tile_count = (line_count + tile_lines - 1) / tile_lines;
  if (group_index() >= tile_count * shape.key_head_count) return;
  // The last rows of a run have the most work, so they start first.
  const Lines lines{shape, first_row, group_index() % shape.key_head_count,
                    (tile_count - 1 - group_index() / shape.key_head_count) * tile_lines};

#if HOPPER
  if (threadIdx.x >= attending_threads) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 72;");
    lines.for_each_run(rule, places.data, tables.data, [&](uint, uint, uint, Keys keys) {
      Fetcher<warp_group_threads> fetcher(shape, cache, lines.key_head, keys, shared);
      for (uint tile = 0; tile == 0 || keys.first_of(tile - 1) < keys.end; ++tile) {
        fetcher.start();
        fetcher.finish();
        meet();
      }
    });
    return;
  }
  asm volatile("setmaxnreg.inc.sync.aligned.u32 216;");
#endif

  with_row_type(RowType(row_type), [&](auto element) {
    lines.stage(reinterpret_cast<const decltype(element)*>(queries.data), shared.queries);
  });
  const uint own_line = threadIdx.x / 32 * 16 + lane() / 4;
  lines.for_each_run(
      rule, places.data, tables.data, [&](uint row, uint count, uint position, Keys keys) {
        // A line of another sequence stands in for this one's last, and is dropped.
        const auto position_of = [&](uint line) {
          return position + min(lines.row_of(line) - row, count - 1);
        };
        Softmax softmax{rule, {position_of(own_line), position_of(own_line + 8)}};
        Results results = {};
        attend(results, softmax, shared,
               Fetcher<HOPPER ? 0 : attending_threads>(shape, cache, lines.key_head, keys, shared),
               keys, position);
#pragma unroll
        for (uint half = 0; half < 2; ++half) {
          const uint line = own_line + 8 * half;
          float sum = sum_over_row(softmax.sums[half]);
          if (lines.row_of(line) - row >= count) continue;
          if (rule.has_sinks)
            sum += expf(sinks.data[lines.head_of(line)] - softmax.maxima[half] * rule.scale);
          with_row_type(RowType(row_type), [&](auto element) {
            lines.store(reinterpret_cast<decltype(element)*>(output.data), line, results, half,
                        1 / sum);
          });
        }
      });
}
