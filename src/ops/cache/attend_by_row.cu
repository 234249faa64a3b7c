// Attention for rows on their own, on tensor cores. A group takes the query heads that share one
// key head, and one split of the keys. Its warps take pages in turn, straight into the operands'
// registers: a product does not mind in which order a head's columns come. With several splits, it
// leaves `partials` as cache_attention.slang does.
// includes: cache_attention
// targets: cuda80 cuda90
// variants: HEAD_SIZE=64|128|256|512 BITS=16|8 WARPS=8
// variants: HEAD_SIZE=64|128|256 BITS=16|8 WARPS=2

#include "ops/cache/pages.cuh"

namespace {

using ingot::page_tiles::row_lines;

constexpr uint warp_count = WARPS;
constexpr uint head_packs = HEAD_SIZE / 8;
// A panel has 64 columns of the values: a pack for each row of lanes.
constexpr uint panel_count = HEAD_SIZE / 64;
constexpr int resident_groups = (HEAD_SIZE <= 128 ? 16 : 8) / warp_count;

struct Shared {
  uint4 queries[row_lines][head_packs + 4];
  float maxima[warp_count][row_lines];
  float sums[warp_count][row_lines];
  float2 results[warp_count][row_lines][32 + 1];
};

/// One warp's share. Scores have a row for each line, and results a column.
struct Attention {
  float maximum = no_score;
  float sum = 0;
  /// For each word of the lane's packs: its two columns, for lines 2 * (lane % 4) and the next.
  float results[panel_count][4][4] = {};

  /// Of the page's slots, those from `begin` up to `end` count.
  __device__ void add_page(CacheShape shape, ScoreRule rule, const Shared& shared, HeadInSlots keys,
                           HeadInSlots values, uint page, int begin, int end) {
    const auto counts = [&](int key) { return key >= begin && key < end; };
    const auto load = [&](HeadInSlots head, uint key, uint pack) {
      return head.load(page * page_length + key, pack, counts(key) && 8 * pack < shape.head_size);
    };
    const auto key_of = [](uint i) { return i / 2 * 8 + lane() % 4 * 2 + i % 2; };
    uint4 key_packs[head_packs / 4][2];
    uint4 value_packs[panel_count][4];
    const auto load_values = [&] {
#pragma unroll
      for (uint i = 0; i < 4 * panel_count; ++i)
        value_packs[i / 4][i % 4] = load(values, key_of(i % 4), i / 4 * 8 + lane() / 4);
    };
#pragma unroll
    for (uint i = 0; i < head_packs / 2; ++i)
      key_packs[i / 2][i % 2] = load(keys, i % 2 * 8 + lane() / 4, i / 2 * 4 + lane() % 4);
    // The widest heads leave no registers for both.
    if (HEAD_SIZE <= 256) load_values();

    float products[2][4] = {};
#pragma unroll
    for (uint i = 0; i < head_packs / 2; ++i) {
      const uint4 query = shared.queries[lane() / 4][i / 2 * 4 + lane() % 4];
      const uint4 key = halves_of(shape, key_packs[i / 2][i % 2]);
      f16::multiply_add(products[i % 2], {query.x, 0, query.y, 0}, key.x, key.y);
      f16::multiply_add(products[i % 2], {query.z, 0, query.w, 0}, key.z, key.w);
    }
    if (HEAD_SIZE > 256) load_values();

    float scores[4];
    float raised = maximum;
#pragma unroll
    for (uint i = 0; i < 4; ++i) {
      float product = products[i / 2][i % 2];
      if (rule.cap != 0) product = capped(rule, product);
      scores[i] = counts(key_of(i)) ? product * rule.scale : -INFINITY;
      raised = fmaxf(raised, scores[i]);
    }
    raised = largest_in_row(raised);
    const float shrink = expf(maximum - raised);
    maximum = raised;
    sum *= shrink;
#pragma unroll
    for (float& score : scores) sum += score = expf(score - raised);
    scale_results(shrink);

    const uint weights[2] = {f16::pack(scores[0], scores[1]), f16::pack(scores[2], scores[3])};
#pragma unroll
    for (uint panel = 0; panel < panel_count; ++panel) {
      uint4 rows[4];
#pragma unroll
      for (uint i = 0; i < 4; ++i) rows[i] = halves_of(shape, value_packs[panel][i]);
#pragma unroll
      for (uint word = 0; word < 4; ++word) {
        uint columns[4];
#pragma unroll
        for (uint i = 0; i < 4; ++i) {
          columns[i] =
              __byte_perm(word_of(rows[i / 2 * 2], word), word_of(rows[i / 2 * 2 + 1], word),
                          i % 2 == 0 ? 0x5410 : 0x7632);
        }
        f16::multiply_add(results[panel][word], columns, weights[0], weights[1]);
      }
    }
  }

  /// Each lane gives the factor for the line of its scores.
  __device__ void scale_results(float factor) {
    const float factors[2] = {__shfl_sync(whole_warp, factor, lane() % 4 * 8),
                              __shfl_sync(whole_warp, factor, lane() % 4 * 8 + 4)};
#pragma unroll
    for (uint i = 0; i < 16 * panel_count; ++i) results[i / 16][i / 4 % 4][i % 4] *= factors[i % 2];
  }
};

}  // namespace

extern "C" __global__ __launch_bounds__(32 * WARPS, resident_groups) void attend_by_row(
    CacheShape shape, ScoreRule rule, uint row_count, uint split_count, uint row_type,
    Input<i32> queries, Input<f32> sinks, Input<i32> places, Input<i32> tables, Input<i32> cache,
    Output<i32> output, Output<f32> partials) {
  __shared__ Shared shared;
  let_next_start();
  const uint sharing = shape.head_count / shape.key_head_count;
  const uint part_count = (sharing + row_lines - 1) / row_lines;
  const uint first_shared = group_index() % part_count * row_lines;
  const uint key_head = group_index() / part_count % shape.key_head_count;
  const uint row = group_index() / part_count / shape.key_head_count % row_count;
  const uint split = group_index() / part_count / shape.key_head_count / row_count;
  if (split >= split_count) return;
  const uint first_head = key_head * sharing + first_shared;
  const uint line_count = min(sharing - first_shared, row_lines);

  const uint position = places.data[row];
  const i32* table = tables.data + places.data[shape.row_count + row] * shape.table_length;
  const uint begin = first_visible(rule, position);
  const uint page_count = position / page_length + 1 - begin / page_length;
  const uint split_pages = max((page_count + split_count - 1) / split_count,
                               ingot::page_tiles::least_split_keys / page_length);
  const uint warp = threadIdx.x / 32;
  uint index = begin / page_length + split * split_pages + warp;
  const uint end_index = min(index - warp + split_pages, position / page_length + 1);
  uint page = index < end_index ? table[index] : 0;

  const HeadInSlots keys(shape, cache, key_head);
  const HeadInSlots values(shape, cache, shape.key_head_count + key_head);
  // The kernel ahead may still be writing, so this only warms the last cache.
  for (uint ahead = index; ahead < min(end_index, index + 2 * warp_count); ahead += warp_count) {
    const uint slot = table[ahead] * page_length + lane() % page_length;
    for (uint pack = 0; 8 * pack < shape.head_size; pack += 128 / BITS)
      prefetch_address((lane() < page_length ? keys : values).address(slot, pack));
  }
  wait_for_earlier();
  const uint first_line = row * shape.head_count + first_head;
  with_row_type(RowType(row_type), [&](auto element) {
    using Pack = Vector<decltype(element), 8>;
    const auto* first =
        reinterpret_cast<const decltype(element)*>(queries.data) + first_line * shape.head_size;
    for (uint i = threadIdx.x; i < row_lines * head_packs; i += blockDim.x) {
      const uint line = i / head_packs;
      const uint column = i % head_packs * 8;
      const bool exists = line < line_count && column < shape.head_size;
      shared.queries[line][i % head_packs] =
          halves_of(exists ? Pack::at(first + line * shape.head_size + column) : Pack{});
    }
  });
  __syncthreads();

  Attention own;
  for (; index < end_index; index += warp_count) {
    const uint next_page = index + warp_count < end_index ? table[index + warp_count] : 0;
    const int first_key = index * page_length;
    own.add_page(shape, rule, shared, keys, values, page, int(begin) - first_key,
                 int(position + 1) - first_key);
    page = next_page;
  }

  shared.sums[warp][lane() / 4] = sum_over_row(own.sum);
  shared.maxima[warp][lane() / 4] = own.maximum;
  __syncthreads();
  const bool has_sink = rule.has_sinks && split == 0 && lane() / 4 < line_count;
  const float sink = has_sink ? sinks.data[first_head + lane() / 4] : -INFINITY;
  float maximum = sink;
#pragma unroll
  for (uint other = 0; other < warp_count; ++other)
    maximum = fmaxf(maximum, shared.maxima[other][lane() / 4]);
  float sum = expf(sink - maximum);
#pragma unroll
  for (uint other = 0; other < warp_count; ++other)
    sum += shared.sums[other][lane() / 4] * expf(shared.maxima[other][lane() / 4] - maximum);
  own.scale_results(sum == 0 ? 0 : expf(own.maximum - maximum) / sum);

  const auto partial = [&](uint line, uint column) -> float2& {
    const uint start = ((first_line + line) * split_count + split) * (shape.head_size + 2);
    return *reinterpret_cast<float2*>(partials.data + start + column);
  };
  if (split_count > 1 && threadIdx.x % 4 == 0 && threadIdx.x / 4 < line_count)
    partial(threadIdx.x / 4, shape.head_size) = {maximum, sum};
#pragma unroll
  for (uint panel = 0; panel < panel_count; ++panel) {
    if (panel > 0) __syncthreads();
#pragma unroll
    for (uint i = 0; i < 8; ++i) {
      const float (&four)[4] = own.results[panel][i / 2];
      shared.results[warp][lane() % 4 * 2 + i % 2][lane() / 4 * 4 + i / 2] = {four[i % 2],
                                                                              four[i % 2 + 2]};
    }
    __syncthreads();
    const uint column = 64 * panel + 2 * lane();
    for (uint line = warp; line < line_count && column < shape.head_size; line += warp_count) {
      float2 pair{};
#pragma unroll
      for (uint other = 0; other < warp_count; ++other) {
        pair.x += shared.results[other][line][lane()].x;
        pair.y += shared.results[other][line][lane()].y;
      }
      if (split_count > 1) {
        partial(line, column) = pair;
      } else {
        const uint index = (first_line + line) * shape.head_size + column;
        with_row_type(RowType(row_type), [&](auto element) {
          store_pair(reinterpret_cast<decltype(element)*>(output.data) + index, pair.x, pair.y);
        });
      }
    }
  }
}
