// Attention for runs of rows, on tensor cores and straight from the pages. A group takes a tile of
// the lines that share one key head, once for each sequence among them. Its two halves take turns:
// while one scores a tile of keys and weighs the values before it, the other takes exponentials.
// Meanwhile the next tiles are on their way.
// includes: cache_attention
// targets: cuda
// variants: HEAD_SIZE=64|128|256 BITS=16|8 HOPPER=0
// targets: hopper
// variants: HEAD_SIZE=64|128|256 BITS=16|8 HOPPER=1

#include "ops/cache/tile_products.cuh"

namespace {

constexpr uint thread_count = 256;
constexpr uint sweep_rows = thread_count / head_packs;
constexpr uint sweep_count = tile_keys / sweep_rows;
constexpr uint stage_count = ingot::page_tiles::tile_stages<HEAD_SIZE, HOPPER>;
constexpr float log2_e = 1.44269504F;
// A maximum stays until a score exceeds it by this much, which a weight in f16 has room for.
constexpr float spare_doublings = 6;

struct Shared {
  Tile<tile_lines> queries;
  Tile<tile_keys> keys[stage_count];
  Tile<tile_keys> values[stage_count];
};

/// The keys that some rows of one sequence see, in tiles from the start of a page.
struct Keys {
  const i32* table;
  uint begin;
  uint end;

  __device__ uint first_of(uint tile) const {
    return begin / page_length * page_length + tile * tile_keys;
  }

  /// Each of the first lanes gets one of the tile's.
  __device__ uint pages_of(uint tile) const {
    const uint key = first_of(tile) + lane() * page_length;
    return lane() < tile_keys / page_length && key < end ? table[key / page_length] : 0;
  }
};

/// Brings in the keys or the values of a tile. Slots that no row sees may hold anything, and become
/// zeros. Bytes wait in registers until `finish`.
class Fetcher {
 public:
  __device__ Fetcher(CacheShape shape, Input<i32> cache, uint head)
      : shape_(shape), head_(shape, cache, head) {}

  __device__ void start(Tile<tile_keys>& room, Keys keys, uint tile, uint pages) {
    const uint first = keys.first_of(tile);
    if (first >= keys.begin && first + tile_keys <= keys.end && shape_.head_size == HEAD_SIZE) {
      start_rows(room, pages, [](uint) { return true; });
    } else if (first < keys.end) {
      start_rows(room, pages, [&](uint row) {
        return first + row - keys.begin < keys.end - keys.begin && 8 * pack() < shape_.head_size;
      });
    }
  }

  __device__ void finish(Tile<tile_keys>& room) const {
#pragma unroll
    for (uint i = 0; BITS == 8 && i < sweep_count; ++i)
      *room.at(row(i), pack()) = halves_of(shape_, held_[i]);
  }

 private:
  __device__ static uint row(uint sweep) { return sweep * sweep_rows + threadIdx.x / head_packs; }
  __device__ static uint pack() { return threadIdx.x % head_packs; }

  template <typename Exists>
  __device__ void start_rows(Tile<tile_keys>& room, uint pages, Exists exists) {
#pragma unroll
    for (uint i = 0; i < sweep_count; ++i) {
      const uint slot =
          __shfl_sync(whole_warp, pages, row(i) / page_length) * page_length + row(i) % page_length;
      if (BITS == 16) {
        start_copy<16>(room.at(row(i), pack()), head_.address(slot, pack()), exists(row(i)));
      } else {
        held_[i] = head_.load(slot, pack(), exists(row(i)));
      }
    }
  }

  CacheShape shape_;
  HeadInSlots head_;
  uint4 held_[sweep_count] = {};
};

__device__ void await_tiles() {
  asm volatile("cp.async.wait_group %0;" ::"n"(stage_count - 2) : "memory");
  publish_shared();
  // The halves come here from different places.
  asm volatile("barrier.sync 1;" ::: "memory");
}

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
__device__ void attend(Results& results, Softmax& softmax, Shared& shared, Fetcher of_keys,
                       Fetcher of_values, Keys keys, uint first_position) {
  const uint seen_by_all = first_visible(softmax.rule, keys.end - 1);
  Scores scores;
  Weights weights;
  // Each fetch brings a tile of keys and the values before it, `stage_count - 1` before their use.
  uint fetched = 0;
  uint pages = 0;
  uint next_pages = keys.pages_of(0);
  const auto start_fetching = [&] {
    of_keys.start(shared.keys[fetched % stage_count], keys, fetched, next_pages);
    if (fetched > 0)
      of_values.start(shared.values[(fetched - 1) % stage_count], keys, fetched - 1, pages);
    close_copies();
    pages = next_pages;
    next_pages = keys.pages_of(++fetched);
  };
  const auto store_fetched = [&] {
    of_keys.finish(shared.keys[(fetched - 1) % stage_count]);
    if (fetched > 1) of_values.finish(shared.values[(fetched - 2) % stage_count]);
  };
  const auto finish_fetching = [&] {
    store_fetched();
    await_tiles();
  };

#pragma unroll
  for (uint i = 1; i < stage_count; ++i) {
    start_fetching();
    store_fetched();
  }
  await_tiles();
  start_scores(scores, shared.queries, shared.keys[0]);
  start_fetching();
  finish_products(scores);

  const bool lags = __shfl_sync(whole_warp, threadIdx.x >= thread_count / 2, 0);
  uint tile = 0;
  while (true) {
    const uint first = keys.first_of(tile);
    const bool is_last = first + tile_keys >= keys.end;
    if (lags) finish_fetching();
    if (lags && !is_last) start_fetching();
    softmax.take(scores, first, first < seen_by_all || first + tile_keys > first_position + 1);
    softmax.shrink(results);
    narrow_weights(weights, scores);
    if (!lags) finish_fetching();
    if (is_last) break;

    start_scores(scores, shared.queries, shared.keys[(tile + 1) % stage_count]);
    if (!lags) start_fetching();
    start_results(results, weights, shared.values[tile++ % stage_count]);
    finish_products(scores);
    finish_products(results);
  }
  start_results(results, weights, shared.values[tile % stage_count]);
  finish_products(results);
}

}  // namespace

/// It takes the rows of the pass from `first_row` on.
extern "C" __global__ __launch_bounds__(256, 1) void attend_by_tile(
    CacheShape shape, ScoreRule rule, uint first_row, uint row_type, Input<i32> queries,
    Input<f32> sinks, Input<i32> places, Input<i32> tables, Input<i32> cache, Output<i32> output) {
  extern __shared__ __align__(1024) uint4 room[];
  Shared& shared = *reinterpret_cast<Shared*>(room);
  const uint sharing = shape.head_count / shape.key_head_count;
  const uint line_count = (shape.row_count - first_row) * sharing;
  const uint tile_count = (line_count + tile_lines - 1) / tile_lines;
  if (group_index() >= tile_count * shape.key_head_count) return;
  const uint key_head = group_index() % shape.key_head_count;
  // The last rows of a run have the most work, so they start first.
  const uint first_line = (tile_count - 1 - group_index() / shape.key_head_count) * tile_lines;
  const auto row_of = [&](uint line) { return first_row + (first_line + line) / sharing; };
  const auto head_of = [&](uint line) { return key_head * sharing + (first_line + line) % sharing; };
  const auto index_of = [&](uint line) {
    return (row_of(line) * shape.head_count + head_of(line)) * shape.head_size;
  };

  // Columns beyond a head meet zeros among the keys.
  with_row_type(RowType(row_type), [&](auto element) {
    using Element = decltype(element);
    Vector<Element, 8> packs[tile_lines / sweep_rows];
    const uint pack = threadIdx.x % head_packs;
    const auto line_of = [](uint sweep) { return sweep * sweep_rows + threadIdx.x / head_packs; };
#pragma unroll
    for (uint i = 0; i < tile_lines / sweep_rows; ++i) {
      packs[i] = Vector<Element, 8>::at(reinterpret_cast<const Element*>(queries.data) +
                                        index_of(min(line_of(i), line_count - 1 - first_line)) +
                                        min(8 * pack, shape.head_size - 8));
    }
#pragma unroll
    for (uint i = 0; i < tile_lines / sweep_rows; ++i)
      *shared.queries.at(line_of(i), pack) = halves_of(packs[i]);
  });

  const i32* sequences = places.data + shape.row_count;
  const uint end_row = min(row_of(tile_lines - 1) + 1, shape.row_count);
  const uint own_line = threadIdx.x / 32 * 16 + lane() / 4;
  for (uint row = row_of(0), length = 0; row < end_row; row += length) {
    const uint position = places.data[row];
    length = __syncthreads_count(row + threadIdx.x < end_row &&
                                 sequences[row + threadIdx.x] == sequences[row]);
    // A line of another sequence stands in for this one's last, and is dropped.
    const auto position_of = [&](uint line) {
      return position + min(row_of(line) - row, length - 1);
    };
    Softmax softmax{rule, {position_of(own_line), position_of(own_line + 8)}};
    Results results = {};
    attend(results, softmax, shared, Fetcher(shape, cache, key_head),
           Fetcher(shape, cache, shape.key_head_count + key_head),
           {tables.data + sequences[row] * shape.table_length, first_visible(rule, position),
            position + length},
           position);

#pragma unroll
    for (uint half = 0; half < 2; ++half) {
      const uint line = own_line + 8 * half;
      float sum = sum_over_row(softmax.sums[half]);
      if (row_of(line) - row >= length) continue;
      if (rule.has_sinks) sum += expf(sinks.data[head_of(line)] - softmax.maxima[half] * rule.scale);
      const float factor = 1 / sum;
      const uint index = index_of(line) + lane() % 4 * 2;
      with_row_type(RowType(row_type), [&](auto element) {
        auto* first = reinterpret_cast<decltype(element)*>(output.data) + index;
#pragma unroll
        for (uint pack = 0; pack < head_packs; ++pack) {
          if (8 * pack >= shape.head_size) break;
          store_pair(first + 8 * pack, results[pack][2 * half] * factor, results[pack][2 * half + 1] * factor);
        }
      });
    }
  }
}
