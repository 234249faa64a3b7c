// Flash attention on cooperative matrices. Each subgroup owns TILE queries (or keys), and
// the group walks over the others 2 * TILE at a time. A matrix's layout among lanes is unspecified,
// so scores pass through shared memory as [query, key], where each lane takes two packs of keys.
// specializes: attention
// targets: spirv
// variants: ELEMENT=bf16|f16 TILE=16 LANES=32 HEAD_SIZE=64|128|256
// variants: ELEMENT=f16 TILE=8 LANES=8 HEAD_SIZE=64|128

import cooperative;
import head;

static const uint own_count = subgroup_count * TILE;
static const uint other_count = 2 * TILE;
static const uint depth_tiles = HEAD_SIZE / TILE;
static const uint row_packs = HEAD_SIZE / pack_size;
static const uint row_stride = row_packs + 1;
static const uint second_rows = other_count * row_stride;
static const uint exchange_room = other_count * (quads_per_tile + 1);

/// The others' rows of two tensors, the second from `second_rows`; at the start, the own rows of
/// one.
groupshared uint4 staged[2 * other_count * row_stride];
/// Two rooms for each subgroup. Each holds f32 scores, and then the 16-bit weights made from them.
groupshared uint4 exchange[subgroup_count * 2 * exchange_room];
groupshared float row_factors[own_count];

typealias OwnRows = Left[depth_tiles];
typealias ResultRows = Sums[depth_tiles];

struct Tile<let owns_keys : bool> {
  static const uint key_packs = (owns_keys ? TILE : other_count) / pack_size;
  static const uint score_stride = 2 * key_packs + 1;
  static const uint weight_stride = key_packs + 1;
  static const Order order = owns_keys ? Order.ColumnMajor : Order.RowMajor;

  Head head;
  uint thread;
  uint first_of_group;

  __init(AttentionShape shape, uint3 group, uint thread_in_group) {
    const uint tile_count = divide_up(owns_keys ? shape.key_count : shape.query_count, own_count);
    const uint tile = group_index(group) % tile_count;
    head = Head(shape, group_index(group) / tile_count, owns_keys);
    thread = thread_in_group;
    // Under a causal mask the last queries have the most work, so they start first.
    first_of_group = (owns_keys ? tile : tile_count - 1 - tile) * own_count;
  }

  uint subgroup() { return thread / LANES; }
  uint first_own() { return first_of_group + subgroup() * TILE; }
  uint room(uint which) { return (subgroup() * 2 + which) * exchange_room; }

  /// Where a walk over the keys starts.
  uint first_key_tile(Input<i32> examples) {
    return head.first_key(examples, first_of_group) / other_count * other_count;
  }

  /// The row and pack, in the subgroup's scores, of this lane's pack `i`.
  uint2 place(uint i) {
    const uint pack = thread % LANES * 2 + i;
    return uint2(pack / key_packs, pack % key_packs);
  }

  /// The same as a query and its first key.
  uint2 position(uint i, uint first_other) {
    return place(i) * uint2(1, pack_size) +
           (owns_keys ? uint2(first_other, first_own()) : uint2(first_own(), first_other));
  }

  void stage(uint start, Input<ELEMENT> matrix, HeadRows rows, uint first_row) {
    [ForceUnroll] for (uint i = 0; i < other_count * row_packs / thread_count; ++i) {
      const uint2 at =
          uint2(i * thread_count + thread) / uint2(row_packs, 1) % uint2(other_count, row_packs);
      uint4 words = 0;
      if (first_row + at.x < rows.count) {
        words = matrix.words(rows.index(first_row + at.x, at.y * pack_size));
      }
      staged[start + at.x * row_stride + at.y] = words;
    }
  }

  void stage_both(Input<ELEMENT> first, HeadRows first_rows, uint first_row, Input<ELEMENT> second,
                  HeadRows rows_of_second, uint second_row) {
    GroupMemoryBarrierWithGroupSync();
    stage(0, first, first_rows, first_row);
    stage(second_rows, second, rows_of_second, second_row);
    GroupMemoryBarrierWithGroupSync();
  }

  OwnRows load_own(Input<ELEMENT> matrix, HeadRows rows) {
    stage_both(matrix, rows, first_of_group, matrix, rows, first_of_group + other_count);
    OwnRows own;
    [ForceUnroll] for (uint d = 0; d < depth_tiles; ++d) {
      const uint from = subgroup() * TILE * row_stride + d * packs_per_tile;
      own[d] = Left.Load<Order.RowMajor>(staged, from, row_stride);
    }
    return own;
  }

  /// Leaves in a room the dot products of the own rows with the rows staged at `start`.
  void dot_rows(uint which, OwnRows own, uint start) {
    [ForceUnroll] for (uint j = 0; j < 2; ++j) {
      Sums sums = Sums(0.0);
      [ForceUnroll] for (uint d = 0; d < depth_tiles; ++d) {
        const uint from = start + j * TILE * row_stride + d * packs_per_tile;
        sums = multiply_add(own[d], Right.Load<Order.ColumnMajor>(staged, from, row_stride), sums);
      }
      const uint to = room(which) + j * (owns_keys ? TILE * score_stride : quads_per_tile);
      sums.Store<order>(exchange, to, score_stride);
    }
  }

  Pack read(uint which, uint i) {
    const uint index = room(which) + place(i).x * score_stride + 2 * place(i).y;
    return Pack(asfloat(exchange[index]), asfloat(exchange[index + 1]));
  }

  void write(uint which, uint i, Pack weights) {
    exchange[room(which) + place(i).x * weight_stride + place(i).y] =
        narrow_to_words<ELEMENT>(weights);
  }

  /// Adds the rows staged at `start`, weighted by what was written to a room.
  void weigh_rows(inout ResultRows result, uint which, uint start) {
    [ForceUnroll] for (uint j = 0; j < 2; ++j) {
      const uint from = room(which) + j * (owns_keys ? TILE * weight_stride : packs_per_tile);
      const Left weights = Left.Load<order>(exchange, from, weight_stride);
      [ForceUnroll] for (uint d = 0; d < depth_tiles; ++d) {
        const uint rows = start + j * TILE * row_stride + d * packs_per_tile;
        result[d] =
            multiply_add(weights, Right.Load<Order.RowMajor>(staged, rows, row_stride), result[d]);
      }
    }
  }

  /// Scores in room 0 become weights, and their gradients in room 1 those of the scores.
  void differentiate(uint first_other, Input<f32> statistics, Input<i32> examples) {
    GroupMemoryBarrierWithWaveSync();
    const Pack scores[2] = {read(0, 0), read(0, 1)};
    const Pack gradients[2] = {read(1, 0), read(1, 1)};
    GroupMemoryBarrierWithWaveSync();
    [ForceUnroll] for (uint i = 0; i < 2; ++i) {
      const uint2 at = position(i, first_other);
      const float2 row = head.statistics_of(statistics, at.x);
      const int begin = int(head.first_key(examples, at.x) - at.y);
      const int end = int(head.visible_keys(examples, at.x) - at.y);
      const Pack probabilities = exp2(scores[i] * head.score_scale() - row.x);
      Pack factors = Pack(1.0);
      if (head.has_dropout()) factors = head.dropout_factors(at.x, at.y);
      if (owns_keys) write(0, i, keep_between(probabilities * factors, begin, end, 0.0));
      write(1, i, keep_between(probabilities * (gradients[i] * factors - row.y), begin, end, 0.0));
    }
    GroupMemoryBarrierWithWaveSync();
  }

  /// A lane's `factor` applies to the own row that it has in the forward pass.
  void store(Output<ELEMENT> matrix, HeadRows rows, ResultRows result, float factor) {
    const uint stride = 2 * quads_per_tile + 1;
    [ForceUnroll] for (uint d = 0; d < depth_tiles; d += 2) {
      GroupMemoryBarrierWithWaveSync();
      result[d].Store<Order.RowMajor>(exchange, room(0), stride);
      result[d + 1].Store<Order.RowMajor>(exchange, room(0) + quads_per_tile, stride);
      GroupMemoryBarrierWithWaveSync();
      [ForceUnroll] for (uint i = 0; i < 2; ++i) {
        const uint row = (thread % LANES * 2 + i) / (2 * packs_per_tile);
        const uint pack = (thread % LANES * 2 + i) % (2 * packs_per_tile);
        const uint index = room(0) + row * stride + 2 * pack;
        const Pack values = Pack(asfloat(exchange[index]), asfloat(exchange[index + 1])) * factor;
        if (first_own() + row < rows.count) {
          matrix.set_words(rows.index(first_own() + row, d * TILE + pack * pack_size),
                           narrow_to_words<ELEMENT>(values));
        }
      }
    }
  }
}

ResultRows zero_rows() {
  ResultRows rows;
  [ForceUnroll] for (uint d = 0; d < depth_tiles; ++d) rows[d] = Sums(0.0);
  return rows;
}

/// The value of the other lane that has the same query, if there is one.
float partner_or(float value, float otherwise) {
  return LANES > TILE ? WaveShuffle(value, WaveGetLaneIndex() ^ 1) : otherwise;
}

[shader("compute")] [numthreads(thread_count, 1, 1)]
void attention_forward_cooperative(uniform AttentionShape shape, uniform Input<ELEMENT> query,
                                   uniform Input<ELEMENT> key, uniform Input<ELEMENT> value,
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

  float maximum = lowest_float;
  float sum = 0.0;
  ResultRows result = zero_rows();
  const uint end = head.visible_keys(examples, tile.first_of_group, own_count);
  for (uint first = tile.first_key_tile(examples); first < end; first += other_count) {
    tile.stage_both(key, head.keys(), first, value, head.values(), first);
    tile.dot_rows(0, queries, 0);
    GroupMemoryBarrierWithWaveSync();

    Pack scores[2];
    [ForceUnroll] for (uint i = 0; i < 2; ++i) {
      const uint at = tile.position(i, first).y;
      scores[i] = keep_between(tile.read(0, i) * head.score_scale(), int(first_key - at),
                               int(end_key - at), minus_infinity());
    }
    float raised = max(maximum, max(scores[0].largest(), scores[1].largest()));
    raised = max(raised, partner_or(raised, raised));
    const float shrink = exp2(maximum - raised);
    maximum = raised;
    sum *= shrink;
    if (leads_row) row_factors[row - tile.first_of_group] = shrink;
    [ForceUnroll] for (uint i = 0; i < 2; ++i) {
      Pack weights = exp2(scores[i] - maximum);
      sum += weights.total();
      if (head.has_dropout()) {
        weights = weights * head.dropout_factors(row, tile.position(i, first).y);
      }
      tile.write(1, i, weights);
    }
    GroupMemoryBarrierWithWaveSync();

    // A stride of 0 repeats the column of factors across the matrix.
    const Sums shrinks = Sums.Load<Order.ColumnMajor>(row_factors, tile.subgroup() * TILE, 0);
    [ForceUnroll] for (uint d = 0; d < depth_tiles; ++d) result[d] = result[d] * shrinks;
    tile.weigh_rows(result, 1, second_rows);
  }

  sum += partner_or(sum, 0.0);
  if (leads_row && row < shape.query_count) {
    log_sums.set(head.statistic_index(row), log_sum_of(maximum, sum));
  }
  tile.store(output, head.outputs(), result, reciprocal_or_zero(sum));
}

[shader("compute")] [numthreads(thread_count, 1, 1)]
void attention_query_gradient_cooperative(
    uniform AttentionShape shape, uniform uint gradient_stride, uniform Input<ELEMENT> query,
    uniform Input<ELEMENT> key, uniform Input<ELEMENT> value, uniform Input<ELEMENT> upstream,
    uniform Input<f32> statistics, uniform Input<i32> examples, uniform Input<i32> random_key,
    uniform Output<ELEMENT> gradient, uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  Tile<false> tile = Tile<false>(shape, group, thread);
  if (!tile.head.exists()) return;
  tile.head.read_key(random_key);
  const Head head = tile.head;
  const OwnRows queries = tile.load_own(query, head.queries());
  const OwnRows upstreams = tile.load_own(upstream, head.outputs());

  ResultRows result = zero_rows();
  const uint end = head.visible_keys(examples, tile.first_of_group, own_count);
  for (uint first = tile.first_key_tile(examples); first < end; first += other_count) {
    tile.stage_both(key, head.keys(), first, value, head.values(), first);
    tile.dot_rows(0, queries, 0);
    tile.dot_rows(1, upstreams, second_rows);
    tile.differentiate(first, statistics, examples);
    tile.weigh_rows(result, 1, 0);
  }
  tile.store(gradient, head.dense_queries(gradient_stride), result, shape.scale);
}

[ForceInline]
void sum_over_queries<let wants_keys : bool, let wants_values : bool>(
    Tile<true> own, float scale, uint gradient_stride, Input<ELEMENT> query, Input<ELEMENT> key,
    Input<ELEMENT> value, Input<ELEMENT> upstream, Input<f32> statistics, Input<i32> examples,
    Output<ELEMENT> gradient) {
  Tile<true> tile = own;
  const Head head = own.head;
  const OwnRows keys = tile.load_own(key, head.keys());
  const OwnRows values = tile.load_own(value, head.values());

  ResultRows for_keys = zero_rows();
  ResultRows for_values = zero_rows();
  const uint first_query = head.first_query_seeing(examples, tile.first_of_group);
  const uint end = head.first_query_past(examples, tile.first_of_group + own_count);
  for (uint member = 0; member < head.heads_per_key(); ++member) {
    tile.head.head = head.head + member;
    for (uint first = first_query; first < end; first += other_count) {
      tile.stage_both(query, tile.head.queries(), first, upstream, tile.head.outputs(), first);
      tile.dot_rows(0, keys, 0);
      if (wants_keys) tile.dot_rows(1, values, second_rows);
      tile.differentiate(first, statistics, examples);
      if (wants_keys) tile.weigh_rows(for_keys, 1, 0);
      if (wants_values) tile.weigh_rows(for_values, 0, second_rows);
    }
  }
  HeadRows rows = head.dense_keys(gradient_stride);
  if (wants_keys) tile.store(gradient, rows, for_keys, scale);
  rows.first += head.key_width();
  if (wants_values) tile.store(gradient, rows, for_values, 1.0);
}

[shader("compute")] [numthreads(thread_count, 1, 1)]
void attention_key_gradient_cooperative(
    uniform AttentionShape shape, uniform uint gradient_stride, uniform Input<ELEMENT> query,
    uniform Input<ELEMENT> key, uniform Input<ELEMENT> value, uniform Input<ELEMENT> upstream,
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
