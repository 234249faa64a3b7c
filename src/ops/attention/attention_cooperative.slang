// Flash attention on cooperative matrices: the forward pass, and the two for its gradients.
// specializes: attention
// targets: spirv
// variants: ELEMENT=bf16|f16 TILE=16 LANES=32 HEAD_SIZE=64|128|256
// variants: ELEMENT=f16 TILE=8 LANES=8 HEAD_SIZE=64|128

import cooperative_scores;

ResultRows zero_rows() {
  ResultRows rows;
  [ForceUnroll] for (uint d = 0; d < depth_tiles; ++d) rows[d] = Sums(0.0);
  return rows;
}

bool is_within(uint2 range, uint first) { return first >= range.x && first + other_count <= range.y; }

/// The value of the other lane that has the same query, if there is one.
float partner_or(float value, float otherwise) {
  return LANES > TILE ? WaveShuffle(value, WaveGetLaneIndex() ^ 1) : otherwise;
}

[shader("compute")] [numthreads(thread_count, 1, 1)]
void attention_forward_cooperative(uniform AttentionShape shape, uniform Ordered<ELEMENT> query,
                                   uniform Ordered<ELEMENT> key, uniform Ordered<ELEMENT> value,
                                   uniform Input<i32> examples, uniform Input<i32> random_key,
                                   uniform Output<ELEMENT> output, uniform Output<f32> log_sums,
                                   uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  Tile<false> tile = Tile<false>(shape, group, thread);
  if (!tile.head.exists()) return;
  tile.head.read_key(random_key);
  const Head head = tile.head;
  const uint row = tile.position(0, 0).x;
  const uint first_key = head.first_key(examples, row);
  const uint end_key = head.visible_keys(examples, row);
  const bool leads_row = tile.place(0).y == 0;
  const OwnRows queries = tile.load_own(query, head.queries());

  const bool in_registers = tile.can_stay_in_registers();
  const uint2 plain = tile.plain_range(examples);
  if (thread < own_count) tile.note_sight(examples, tile.first_of_group);

  float maximum = lowest_float;
  float sum = 0.0;
  // For tiles in registers: the maxima as a matrix, and the weights' sums before their rows are added.
  Sums maxima = Sums(lowest_float);
  Sums loose_sums = Sums(0.0);
  ResultRows result = zero_rows();
  const uint start = tile.first_key_tile(examples);
  const uint end = head.visible_keys(examples, tile.first_of_group, own_count);
  Fetched keys = Fetched(key, head.keys(), start, thread);
  Fetched values = Fetched(value, head.values(), start, thread);
  for (uint first = start; first < end; first += other_count) {
    tile.stage_both(keys, values);
    keys.advance(key, head.keys(), first + other_count, thread);
    values.advance(value, head.values(), first + other_count, thread);
    GroupMemoryBarrierWithGroupSync();
    const Scores all_scores = tile.dot_rows(queries, 0);

    Scores lowered = all_scores;
    if (!is_within(plain, first)) lowered = tile.masked(all_scores, first);
    float highest = 0.0;
    [ForceUnroll] for (uint j = 0; j < 2; ++j) {
      for (uint i = 0; i < Sums.GetLength(); ++i) {
        lowered[j][i] = lowered[j][i] * head.score_scale() - maxima[i];
        highest = max(highest, lowered[j][i]);
      }
    }
    Weights weights;
    if (in_registers && WaveActiveAllTrue(highest <= headroom)) {
      [ForceUnroll] for (uint j = 0; j < 2; ++j) {
        for (uint i = 0; i < Sums.GetLength(); ++i) lowered[j][i] = exp2(lowered[j][i]);
      }
      loose_sums = loose_sums + lowered[0] + lowered[1];
      weights = as_weights(lowered);
    } else {
      Pack scores[2] = tile.own_packs(all_scores);
      [ForceUnroll] for (uint i = 0; i < 2; ++i) {
        const uint at = tile.position(i, first).y;
        scores[i] = keep_between(scores[i] * head.score_scale(), int(first_key - at),
                                 int(end_key - at), minus_infinity());
      }
      float raised = max(maximum, max(scores[0].largest(), scores[1].largest()));
      raised = max(raised, partner_or(raised, raised));
      const float shrink = exp2(maximum - raised);
      maximum = raised;
      sum *= shrink;
      if (leads_row) set_of_query(row - tile.first_of_group, 0, float2(shrink, maximum));
      [ForceUnroll] for (uint i = 0; i < 2; ++i) {
        Pack own = exp2(scores[i] - maximum);
        sum += own.total();
        if (head.has_dropout()) own = own * head.dropout_factors(row, tile.position(i, first).y);
        tile.write(1, i, own);
      }
      sync_subgroup();

      const Sums shrinks = tile.repeated(0)[0];
      maxima = tile.repeated(1)[0];
      loose_sums = loose_sums * shrinks;
      [ForceUnroll] for (uint d = 0; d < depth_tiles; ++d) result[d] = result[d] * shrinks;
      weights = tile.written(1);
    }
    tile.weigh_rows(result, weights, second_rows);
  }

  sync_subgroup();
  const Pack rest[2] = tile.own_packs({loose_sums, Sums(0.0)});
  sum += rest[0].total() + rest[1].total();
  sum += partner_or(sum, 0.0);
  if (leads_row && row < shape.query_count) {
    log_sums.set(head.statistic_index(row), log_sum_of(maximum, sum));
  }
  tile.store(output, head.outputs(), result, reciprocal_or_zero(sum));
}

[shader("compute")] [numthreads(thread_count, 1, 1)]
void attention_query_gradient_cooperative(
    uniform AttentionShape shape, uniform uint gradient_stride, uniform Ordered<ELEMENT> query,
    uniform Ordered<ELEMENT> key, uniform Ordered<ELEMENT> value, uniform Ordered<ELEMENT> upstream,
    uniform Input<f32> statistics, uniform Input<i32> examples, uniform Input<i32> random_key,
    uniform Output<ELEMENT> gradient, uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  Tile<false> tile = Tile<false>(shape, group, thread);
  if (!tile.head.exists()) return;
  tile.head.read_key(random_key);
  const Head head = tile.head;
  const OwnRows queries = tile.load_own(query, head.queries());
  const OwnRows upstreams = tile.load_own(upstream, head.outputs());

  const bool in_registers = tile.can_stay_in_registers();
  const uint2 plain = tile.plain_range(examples);
  if (thread < own_count) {
    set_of_query(thread, 0, head.statistics_of(statistics, tile.first_of_group + thread));
    tile.note_sight(examples, tile.first_of_group);
  }
  GroupMemoryBarrierWithGroupSync();
  const Sums log_sums = tile.repeated(0)[0];
  const Sums totals = tile.repeated(1)[0];

  ResultRows result = zero_rows();
  const uint start = tile.first_key_tile(examples);
  const uint end = head.visible_keys(examples, tile.first_of_group, own_count);
  Fetched keys = Fetched(key, head.keys(), start, thread);
  Fetched values = Fetched(value, head.values(), start, thread);
  for (uint first = start; first < end; first += other_count) {
    tile.stage_both(keys, values);
    keys.advance(key, head.keys(), first + other_count, thread);
    values.advance(value, head.values(), first + other_count, thread);
    GroupMemoryBarrierWithGroupSync();
    Scores scores = tile.dot_rows(queries, 0);
    const Scores gradients = tile.dot_rows(upstreams, second_rows);
    Weights weights, of_scores;
    if (in_registers) {
      if (!is_within(plain, first)) scores = tile.masked(scores, first);
      tile.differentiate_in_registers(scores, gradients, {log_sums, log_sums}, {totals, totals},
                                      weights, of_scores);
    } else {
      tile.differentiate(scores, gradients, first, statistics, examples, weights, of_scores);
    }
    tile.weigh_rows(result, of_scores, 0);
  }
  tile.store(gradient, head.dense_queries(gradient_stride), result, shape.scale);
}

[ForceInline]
void sum_over_queries<let wants_keys : bool, let wants_values : bool>(
    Tile<true> own, float scale, uint gradient_stride, Ordered<ELEMENT> query, Ordered<ELEMENT> key,
    Ordered<ELEMENT> value, Ordered<ELEMENT> upstream, Input<f32> statistics, Input<i32> examples,
    Output<ELEMENT> gradient) {
  Tile<true> tile = own;
  const Head head = own.head;
  const OwnRows keys = tile.load_own(key, head.keys());
  const OwnRows values = tile.load_own(value, head.values());

  const bool in_registers = tile.can_stay_in_registers();
  const uint2 plain = tile.plain_range(examples);
  const uint thread = tile.thread;

  ResultRows for_keys = zero_rows();
  ResultRows for_values = zero_rows();
  const uint first_query = head.first_query_seeing(examples, tile.first_of_group);
  const uint end = head.first_query_past(examples, tile.first_of_group + own_count);
  for (uint member = 0; member < head.heads_per_key(); ++member) {
    tile.head.head = head.head + member;
    Fetched queries = Fetched(query, tile.head.queries(), first_query, thread);
    Fetched upstreams = Fetched(upstream, tile.head.outputs(), first_query, thread);
    float2 row = tile.head.statistics_of(statistics, first_query + thread % other_count);
    for (uint first = first_query; first < end; first += other_count) {
      tile.stage_both(queries, upstreams);
      if (thread < other_count) {
        set_of_query(thread, 0, row);
        tile.note_sight(examples, first);
      }
      const uint next = first + other_count;
      queries.advance(query, tile.head.queries(), next, thread);
      upstreams.advance(upstream, tile.head.outputs(), next, thread);
      if (thread < other_count) row = tile.head.statistics_of(statistics, next + thread);
      GroupMemoryBarrierWithGroupSync();
      Scores scores = tile.dot_rows(keys, 0);
      Scores gradients = scores;
      if (wants_keys) gradients = tile.dot_rows(values, second_rows);
      Weights weights, of_scores;
      if (in_registers) {
        if (!is_within(plain, first)) scores = tile.masked(scores, first);
        tile.differentiate_in_registers(scores, gradients, tile.repeated(0), tile.repeated(1),
                                        weights, of_scores);
      } else {
        tile.differentiate(scores, gradients, first, statistics, examples, weights, of_scores);
      }
      if (wants_keys) tile.weigh_rows(for_keys, of_scores, 0);
      if (wants_values) tile.weigh_rows(for_values, weights, second_rows);
    }
  }
  HeadRows rows = head.dense_keys(gradient_stride);
  if (wants_keys) tile.store(gradient, rows, for_keys, scale);
  rows.first += head.key_width();
  if (wants_values) tile.store(gradient, rows, for_values, 1.0);
}

[shader("compute")] [numthreads(thread_count, 1, 1)]
void attention_key_gradient_cooperative(
    uniform AttentionShape shape, uniform uint gradient_stride, uniform Ordered<ELEMENT> query,
    uniform Ordered<ELEMENT> key, uniform Ordered<ELEMENT> value, uniform Ordered<ELEMENT> upstream,
    uniform Input<f32> statistics, uniform Input<i32> examples, uniform Input<i32> random_key,
    uniform Output<ELEMENT> gradient, uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  Tile<true> tile = Tile<true>(shape, group, thread);
  if (!tile.head.exists()) return;
  tile.head.read_key(random_key);
#if HEAD_SIZE <= 128
  sum_over_queries<true, true>(tile, shape.scale, gradient_stride, query, key, value, upstream,
                               statistics, examples, gradient);
#else
  // The sums of both gradients of a wide head would take every register.
  sum_over_queries<true, false>(tile, shape.scale, gradient_stride, query, key, value, upstream,
                                statistics, examples, gradient);
  sum_over_queries<false, true>(tile, shape.scale, gradient_stride, query, key, value, upstream,
                                statistics, examples, gradient);
#endif
}
