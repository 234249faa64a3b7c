// Flash attention on CUDA's tensor cores. Scores never leave registers: one product's accumulators
// are the next one's left operand. Each tile is copied in while the one before it is used.
// specializes: attention
// variants: ELEMENT=bf16|f16 HEAD_SIZE=64|128|256

#include "ops/attention/attention_tiles.cuh"

namespace {

// Blocks on a multiprocessor. Left to itself, nvcc gives up one of them for the rarer masks' sake.
constexpr int forward_blocks = HEAD_SIZE == 64 ? 4 : HEAD_SIZE == 128 ? 3 : 2;
constexpr int query_gradient_blocks = HEAD_SIZE == 64 ? 3 : 2;

/// Calls `use(first_key, keys, values)` for each tile that the block's queries see.
template <typename Use>
__device__ void for_each_key_tile(const Head& head, Input<ELEMENT> key, Input<ELEMENT> value,
                                  Use use) {
  __shared__ Tile tiles[2][2];
  const uint end = head.visible_keys(head.first_of_block + own_count - 1);
  const auto start = [&](uint first) {
    if (first >= end) return;
    start_staging(tiles[first / other_count % 2][0], head.keys(key), first);
    start_staging(tiles[first / other_count % 2][1], head.values(value), first);
  };
  const uint begin =
      head.hides_early_keys() ? head.first_key(head.first_of_block) / other_count * other_count : 0;
  start(begin);
  for (uint first = begin; first < end; first += other_count) {
    finish_copies();
    start(first + other_count);
    use(first, tiles[first / other_count % 2][0], tiles[first / other_count % 2][1]);
  }
}

/// Most tiles are wholly visible, and skip this.
__device__ void mask_keys(Scores& scores, const Head& head, uint first_key, float masked) {
  if (head.hides_early_keys() && first_key < head.first_key(head.first_of_warp() + 15)) {
    const uint begins[2] = {head.first_key(head.own(0)), head.first_key(head.own(2))};
    for_each_score([&](uint j, uint i) {
      if (first_key + other_of(j, i) < begins[i / 2]) scores[j][i] = masked;
    });
  }
  if (first_key + other_count <= head.visible_keys(head.first_of_warp())) return;
  const uint ends[2] = {head.visible_keys(head.own(0)), head.visible_keys(head.own(2))};
  for_each_score([&](uint j, uint i) {
    if (first_key + other_of(j, i) >= ends[i / 2]) scores[j][i] = masked;
  });
}

}  // namespace

extern "C" __global__ __launch_bounds__(128, forward_blocks) void attention_forward_mma(
    AttentionShape shape, Input<ELEMENT> query, Input<ELEMENT> key, Input<ELEMENT> value,
    Input<i32> examples, Input<i32> random_key, Output<ELEMENT> output, Output<f32> log_sums) {
  const Head head(shape, false, examples.data, random_key.data);
  if (!head.exists()) return;
  OwnRows queries;
  load_own(queries, head, head.queries(query));

  float maximum[2] = {lowest_float, lowest_float};
  float sum[2] = {};
  ResultRows result = {};
  for_each_key_tile(head, key, value, [&](uint first, const Tile& keys, const Tile& values) {
    Scores scores = {};
    dot_rows(scores, queries, keys);
    for_each_score([&](uint j, uint i) { scores[j][i] *= head.score_scale(); });
    mask_keys(scores, head, first, -INFINITY);

    float raised[2] = {maximum[0], maximum[1]};
    for_each_score([&](uint j, uint i) { raised[i / 2] = fmaxf(raised[i / 2], scores[j][i]); });
#pragma unroll
    for (uint row = 0; row < 2; ++row) {
      raised[row] = largest_in_row(raised[row]);
      const float shrink = exp2f(maximum[row] - raised[row]);
      maximum[row] = raised[row];
      sum[row] *= shrink;
      // Wide heads come in short tiles, most of which raise no maximum.
      if (HEAD_SIZE > 128 && __all_sync(whole_warp, shrink == 1)) continue;
#pragma unroll
      for (auto& part : result) {
        part[2 * row] *= shrink;
        part[2 * row + 1] *= shrink;
      }
    }

    const KeptByQuery kept(head, first);
    for_each_score([&](uint j, uint i) {
      const float exponential = exp2f(scores[j][i] - maximum[i / 2]);
      sum[i / 2] += exponential;
      scores[j][i] = kept(j, i) ? exponential : 0;
    });
    weigh_rows(result, scores, values);
  });

  float factors[2];
#pragma unroll
  for (uint row = 0; row < 2; ++row) {
    const float total = sum_over_row(sum[row]);
    factors[row] = total == 0 ? 0 : head.kept_factor() / total;
    if (lane() % 4 == 0 && head.own(2 * row) < shape.query_count) {
      log_sums.data[head.statistic_index(head.own(2 * row))] =
          maximum[row] + log2f(fmaxf(total, 1));
    }
  }
  store_rows(head.dense_queries(output.data, head.width()), head, result, factors[0], factors[1]);
}

extern "C" __global__
__launch_bounds__(128, query_gradient_blocks) void attention_query_gradient_mma(
    AttentionShape shape, uint gradient_stride, Input<ELEMENT> query, Input<ELEMENT> key,
    Input<ELEMENT> value, Input<ELEMENT> upstream, Input<f32> statistics, Input<i32> examples,
    Input<i32> random_key, Output<ELEMENT> gradient) {
  const Head head(shape, false, examples.data, random_key.data);
  if (!head.exists()) return;
  OwnRows queries;
  OwnRows upstreams;
  load_own(queries, head, head.queries(query));
  load_own(upstreams, head, head.dense_queries(upstream.data, head.width()));
  float2 rows[2];
#pragma unroll
  for (uint row = 0; row < 2; ++row) {
    const uint index = head.statistic_index(min(head.own(2 * row), shape.query_count - 1));
    rows[row] = reinterpret_cast<const float2*>(statistics.data)[index];
  }
  const float kept_factor = head.kept_factor();

  ResultRows result = {};
  for_each_key_tile(head, key, value, [&](uint first, const Tile& keys, const Tile& values) {
    const KeptByQuery kept(head, first);
    Scores scores = {};
    Scores gradients = {};
    dot_rows(scores, queries, keys);
    dot_rows(gradients, upstreams, values);
    for_each_score([&](uint j, uint i) {
      const float probability = exp2f(scores[j][i] * head.score_scale() - rows[i / 2].x);
      gradients[j][i] =
          probability * ((kept(j, i) ? gradients[j][i] : 0) * kept_factor - rows[i / 2].y);
    });
    mask_keys(gradients, head, first, 0);
    weigh_rows(result, gradients, keys);
  });
  store_rows(head.dense_queries(gradient.data, gradient_stride), head, result, shape.scale,
             shape.scale);
}

namespace {

struct StagedQueries {
  Tile tiles[2][2];
  float2 rows[2][other_count];
};

template <bool ForKeys, bool ForValues>
__device__ void sum_over_queries(Head head, StagedQueries& staged, uint gradient_stride,
                                 Input<ELEMENT> query, Input<ELEMENT> key, Input<ELEMENT> value,
                                 Input<ELEMENT> upstream, Input<f32> statistics,
                                 Output<ELEMENT> gradient) {
  const AttentionShape& shape = head.shape;
  const uint end = head.first_query_past(head.first_of_block + own_count);

  // Queries beyond the last are staged as zeros, and so add nothing.
  auto& tiles = staged.tiles;
  auto& rows = staged.rows;
  const auto start = [&](uint first, uint turn) {
    if (first >= end) return;
    start_staging(tiles[turn][0], head.queries(query), first);
    start_staging(tiles[turn][1], head.dense_queries(upstream.data, head.width()), first);
    if (threadIdx.x >= other_count) return;
    const bool exists = first + threadIdx.x < shape.query_count;
    const uint index = exists ? head.statistic_index(first + threadIdx.x) : 0;
    start_copy<8>(&rows[turn][threadIdx.x], statistics.data + 2 * index, exists);
  };
  const uint first_query = head.first_query_seeing(head.first_of_block);
  start(first_query, 0);

  OwnRows keys;
  OwnRows values;
  load_own(keys, head, head.keys(key));
  if (ForKeys) load_own(values, head, head.values(value));
  const float kept_factor = head.kept_factor();

  ResultRows for_keys = {};
  ResultRows for_values = {};
  const uint last_head = head.head + head.heads_per_key() - 1;
  for (uint first = first_query, turn = 0; first < end; turn ^= 1) {
    const KeptByKey kept(head, first);
    finish_copies();
    start(first + other_count, turn ^ 1);
    Scores weights = {};
    Scores gradients = {};
    dot_rows(weights, keys, tiles[turn][0]);
    if (ForKeys) dot_rows(gradients, values, tiles[turn][1]);
    for_each_score([&](uint j, uint i) {
      const float2 row = rows[turn][other_of(j, i)];
      const float probability = exp2f(weights[j][i] * head.score_scale() - row.x);
      weights[j][i] = kept(j, i) ? probability : 0;
      gradients[j][i] = probability * ((kept(j, i) ? gradients[j][i] : 0) * kept_factor - row.y);
    });
    if (head.first_of_warp() + 16 > head.visible_keys(first)) {
      for_each_score([&](uint j, uint i) {
        if (head.own(i) >= head.visible_keys(first + other_of(j, i)))
          weights[j][i] = gradients[j][i] = 0;
      });
    }
    if (head.hides_early_keys() && head.first_of_warp() < head.first_key(first + other_count - 1)) {
      for_each_score([&](uint j, uint i) {
        if (head.own(i) < head.first_key(first + other_of(j, i)))
          weights[j][i] = gradients[j][i] = 0;
      });
    }
    first += other_count;
    // The next query head that shares these keys takes the buffer that no copy was started for.
    if (first >= end && head.head < last_head) {
      ++head.head;
      first = first_query;
      start(first, turn ^ 1);
    }
    if (ForKeys) weigh_rows(for_keys, gradients, tiles[turn][0]);
    if (ForValues) weigh_rows(for_values, weights, tiles[turn][1]);
  }
  if (ForKeys) {
    store_rows(head.dense_keys(gradient.data, gradient_stride), head, for_keys, shape.scale,
               shape.scale);
  }
  if (ForValues) {
    store_rows(head.dense_keys(gradient.data + head.key_width(), gradient_stride), head, for_values,
               kept_factor, kept_factor);
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(128) void attention_key_gradient_mma(
    AttentionShape shape, uint gradient_stride, Input<ELEMENT> query, Input<ELEMENT> key,
    Input<ELEMENT> value, Input<ELEMENT> upstream, Input<f32> statistics, Input<i32> examples,
    Input<i32> random_key, Output<ELEMENT> gradient) {
  const Head head(shape, true, examples.data, random_key.data);
  if (!head.exists()) return;
  __shared__ StagedQueries staged;
  // The sums of both gradients of a wide head would take every register.
  constexpr bool fits_both = HEAD_SIZE <= 128;
  sum_over_queries<true, fits_both>(head, staged, gradient_stride, query, key, value, upstream,
                                    statistics, gradient);
  if (fits_both) return;
  __syncthreads();
  sum_over_queries<false, true>(head, staged, gradient_stride, query, key, value, upstream,
                                statistics, gradient);
}
