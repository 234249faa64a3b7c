// Portable flash attention, for any head size. A group owns 64 queries (or keys) and 64 columns of
// the result, and walks over the keys (or queries) 64 at a time. The two gradient kernels each
// compute the scores again, so that neither adds to what another group writes.
// variants: ELEMENT=f32|bf16|f16

import blocks;
import head;

static const uint edge = 64;
static const uint slab_depth = 32;

/// [side][depth][quad]: side 0 has the group's own rows along its quads.
groupshared float4 slabs[2][slab_depth][edge / 4];

/// Shuffles quads, so that a transposing write meets different banks.
uint place_of(uint depth, uint quad) { return quad ^ (depth / 4); }

/// Unsigned differences make one comparison of two.
bool4 is_between(uint4 x, uint4 begin, uint4 end) { return x - begin < max(end, begin) - begin; }

/// Not a member of Tile, which would then differ between threads: WGSL allows no barrier in a loop
/// whose bound comes from such a struct.
static uint thread;

/// A group's place. A thread's blocks have a row for each of 4 others (or columns of the result),
/// and in each row a component for each of 4 own rows.
struct Tile {
  Head head;
  uint first_own;
  uint first_column;

  __init(AttentionShape shape, bool owns_keys, uint3 group) {
    const uint column_blocks = divide_up(shape.head_size, edge);
    const uint tile_count = divide_up(owns_keys ? shape.key_count : shape.query_count, edge);
    const uint index = shape.first_group + group_index(group);
    head = Head(shape, index / column_blocks / tile_count, owns_keys);
    first_own = index / column_blocks % tile_count * edge;
    first_column = index % column_blocks * edge;
  }

  uint own_quad() { return thread % 16; }
  uint other_quad() { return thread / 16; }
  uint own(uint i) { return first_own + own_quad() * 4 + i; }

  /// Where a walk over the keys starts.
  uint first_key_tile(Input<i32> examples) {
    return head.first_key(examples, first_own) / edge * edge;
  }

  Block multiply_slabs(Block sums) {
    Block result = sums;
    GroupMemoryBarrierWithGroupSync();
    for (uint first = 0; first < slab_depth; first += 4) {
      [ForceUnroll] for (uint i = 0; i < 4; ++i) {
        result.accumulate(slabs[1][first + i][place_of(first, other_quad())],
                          slabs[0][first + i][place_of(first, own_quad())]);
      }
    }
    GroupMemoryBarrierWithGroupSync();
    return result;
  }

  void stage_transposed(uint side, Input<ELEMENT> matrix, HeadRows rows, uint first_row,
                        uint first_depth) {
    const uint quad = thread % 128 / 8;
    const uint depth = thread % 8 * 4;
    const uint2 at = uint2(first_row + quad * 4, first_depth + depth);
    const Block block =
        load_block(matrix, rows.index(at.x, at.y), rows.stride, int(rows.count - at.x),
                   int(head.shape.head_size - at.y)).transposed();
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      slabs[side][depth + i][place_of(depth, quad)] = block.rows[i];
    }
  }

  /// The dot products of the own rows of one tensor with 64 rows of another.
  Block dot_rows(Input<ELEMENT> owns, HeadRows own_rows, Input<ELEMENT> others, HeadRows other_rows,
                 uint first_other) {
    Block sums = Block(0.0);
    for (uint depth = 0; depth < head.shape.head_size; depth += slab_depth) {
      if (thread < 128) {
        stage_transposed(0, owns, own_rows, first_own, depth);
      } else {
        stage_transposed(1, others, other_rows, first_other, depth);
      }
      sums = multiply_slabs(sums);
    }
    return sums;
  }

  /// Adds to `sums` 64 rows of a tensor, weighted for each own row.
  Block weigh_rows(Block sums, Block weights, Input<ELEMENT> others, HeadRows rows,
                   uint first_other) {
    Block result = sums;
    [loop] for (uint first = 0; first < edge; first += slab_depth) {
      const uint depth = other_quad() * 4 - first;
      if (depth < slab_depth) {
        [ForceUnroll] for (uint i = 0; i < 4; ++i) {
          slabs[0][depth + i][place_of(depth, own_quad())] = weights.rows[i];
        }
      }
      const uint column = first_column + own_quad() * 4;
      [ForceUnroll] for (uint i = 0; i < 2; ++i) {
        const uint line = other_quad() + 16 * i;
        const uint row = first_other + first + line;
        slabs[1][line][place_of(line, own_quad())] =
            others.load_quad(rows.index(row, column),
                             row < rows.count ? int(head.shape.head_size - column) : 0);
      }
      result = multiply_slabs(result);
    }
    return result;
  }

  /// Over the 16 threads that share own rows.
  float4 reduce(float4 value, bool takes_maximum) {
    slabs[0][other_quad()][own_quad()] = value;
    GroupMemoryBarrierWithGroupSync();
    float4 result = slabs[0][0][own_quad()];
    [loop] for (uint i = 1; i < 16; ++i) {
      const float4 next = slabs[0][i][own_quad()];
      result = takes_maximum ? max(result, next) : result + next;
    }
    GroupMemoryBarrierWithGroupSync();
    return result;
  }

  void store(Output<ELEMENT> matrix, HeadRows rows, Block sums, float4 factors) {
    const Block result = sums.transposed();
    const uint column = first_column + other_quad() * 4;
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      matrix.store_quad(rows.index(own(i), column),
                        own(i) < rows.count ? int(head.shape.head_size - column) : 0,
                        result.rows[i] * factors[i]);
    }
  }

  /// Of one query, for four keys from `key`.
  float4 dropout_factors(uint query, uint key) {
    if (!head.has_dropout()) return 1.0;
    const Pack factors = head.dropout_factors(query, key);
    return key % pack_size == 0 ? factors.low() : factors.high();
  }

  /// One query's scores for four keys become its weights, and their gradients those of the scores.
  void differentiate(inout float4 scores, inout float4 gradients, uint query, uint key,
                     Input<f32> statistics, Input<i32> examples) {
    const float2 row = head.statistics_of(statistics, query);
    const uint begin = head.first_key(examples, query);
    const uint end = head.visible_keys(examples, query);
    const bool4 visible = is_between(key + uint4(0, 1, 2, 3), begin, end);
    const float4 probabilities = exp2(scores * head.score_scale() - row.x);
    const float4 factors = dropout_factors(query, key);
    scores = select(visible, probabilities * factors, float4(0.0));
    gradients = select(visible, probabilities * (gradients * factors - row.y), float4(0.0));
  }
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void attention_forward(uniform AttentionShape shape, uniform Input<ELEMENT> query,
                       uniform Input<ELEMENT> key, uniform Input<ELEMENT> value,
                       uniform Input<i32> examples, uniform Input<i32> random_key,
                       uniform Output<ELEMENT> output, uniform Output<f32> log_sums,
                       uint3 group : SV_GroupID, uint thread_in_group : SV_GroupIndex) {
  thread = thread_in_group;
  Tile tile = Tile(shape, false, group);
  if (!tile.head.exists()) return;
  tile.head.read_key(random_key);
  const Head head = tile.head;
  uint4 begins;
  uint4 ends;
  [ForceUnroll] for (uint i = 0; i < 4; ++i) {
    begins[i] = head.first_key(examples, tile.own(i));
    ends[i] = head.visible_keys(examples, tile.own(i));
  }

  float4 maximum = lowest_float;
  float4 sum = 0.0;
  Block result = Block(0.0);
  const uint end = head.visible_keys(examples, tile.first_own, edge);
  for (uint first = tile.first_key_tile(examples); first < end; first += edge) {
    const uint first_key = first + tile.other_quad() * 4;
    Block weights = tile.dot_rows(query, head.queries(), key, head.keys(), first);
    float4 raised = maximum;
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      weights.rows[i] = select(is_between(first_key + i, begins, ends),
                               weights.rows[i] * head.score_scale(), float4(minus_infinity()));
      raised = max(raised, weights.rows[i]);
    }
    raised = tile.reduce(raised, true);
    const float4 shrink = exp2(maximum - raised);
    maximum = raised;
    sum *= shrink;
    Block factors;
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      factors.rows[i] = tile.dropout_factors(tile.own(i), first_key);
    }
    factors = factors.transposed();
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      const float4 exponentials = exp2(weights.rows[i] - maximum);
      sum += exponentials;
      weights.rows[i] = exponentials * factors.rows[i];
      result.rows[i] *= shrink;
    }
    result = tile.weigh_rows(result, weights, value, head.values(), first);
  }

  sum = tile.reduce(sum, false);
  float4 reciprocals;
  [ForceUnroll] for (uint i = 0; i < 4; ++i) {
    reciprocals[i] = reciprocal_or_zero(sum[i]);
    if (tile.first_column == 0 && tile.other_quad() == 0 && tile.own(i) < shape.query_count) {
      log_sums.set(head.statistic_index(tile.own(i)), log_sum_of(maximum[i], sum[i]));
    }
  }
  tile.store(output, head.outputs(), result, reciprocals);
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void attention_query_gradient(uniform AttentionShape shape, uniform uint gradient_stride,
                              uniform Input<ELEMENT> query, uniform Input<ELEMENT> key,
                              uniform Input<ELEMENT> value, uniform Input<ELEMENT> upstream,
                              uniform Input<f32> statistics, uniform Input<i32> examples,
                              uniform Input<i32> random_key, uniform Output<ELEMENT> gradient,
                              uint3 group : SV_GroupID, uint thread_in_group : SV_GroupIndex) {
  thread = thread_in_group;
  Tile tile = Tile(shape, false, group);
  if (!tile.head.exists()) return;
  tile.head.read_key(random_key);
  const Head head = tile.head;

  Block result = Block(0.0);
  const uint end = head.visible_keys(examples, tile.first_own, edge);
  for (uint first = tile.first_key_tile(examples); first < end; first += edge) {
    Block scores = tile.dot_rows(query, head.queries(), key, head.keys(), first).transposed();
    Block gradients =
        tile.dot_rows(upstream, head.outputs(), value, head.values(), first).transposed();
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      tile.differentiate(scores.rows[i], gradients.rows[i], tile.own(i),
                         first + tile.other_quad() * 4, statistics, examples);
    }
    result = tile.weigh_rows(result, gradients.transposed(), key, head.keys(), first);
  }
  tile.store(gradient, head.dense_queries(gradient_stride), result, shape.scale);
}

/// In each row of `gradient`, the values' heads follow the keys'. A group sums over all the query
/// heads that share its keys.
[shader("compute")] [numthreads(group_size, 1, 1)]
void attention_key_gradient(uniform AttentionShape shape, uniform uint gradient_stride,
                            uniform Input<ELEMENT> query, uniform Input<ELEMENT> key,
                            uniform Input<ELEMENT> value, uniform Input<ELEMENT> upstream,
                            uniform Input<f32> statistics, uniform Input<i32> examples,
                            uniform Input<i32> random_key, uniform Output<ELEMENT> gradient,
                            uint3 group : SV_GroupID, uint thread_in_group : SV_GroupIndex) {
  thread = thread_in_group;
  Tile tile = Tile(shape, true, group);
  if (!tile.head.exists()) return;
  tile.head.read_key(random_key);
  const Head head = tile.head;

  Block for_keys = Block(0.0);
  Block for_values = Block(0.0);
  const uint first_query = head.first_query_seeing(examples, tile.first_own);
  const uint end = head.first_query_past(examples, tile.first_own + edge);
  for (uint member = 0; member < head.heads_per_key(); ++member) {
    tile.head.head = head.head + member;
    const HeadRows queries = tile.head.queries();
    const HeadRows outputs = tile.head.outputs();
    for (uint first = first_query; first < end; first += edge) {
      Block weights = tile.dot_rows(key, head.keys(), query, queries, first);
      Block gradients = tile.dot_rows(value, head.values(), upstream, outputs, first);
      [ForceUnroll] for (uint i = 0; i < 4; ++i) {
        tile.differentiate(weights.rows[i], gradients.rows[i], first + tile.other_quad() * 4 + i,
                           tile.own(0), statistics, examples);
      }
      for_keys = tile.weigh_rows(for_keys, gradients, query, queries, first);
      for_values = tile.weigh_rows(for_values, weights, upstream, outputs, first);
    }
  }
  HeadRows rows = head.dense_keys(gradient_stride);
  tile.store(gradient, rows, for_keys, shape.scale);
  rows.first += head.key_width();
  tile.store(gradient, rows, for_values, 1.0);
}
