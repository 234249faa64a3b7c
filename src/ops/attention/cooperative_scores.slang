// A tile of attention on cooperative matrices. Each subgroup owns TILE queries (or keys), and
// the group walks over the others 2 * TILE at a time. A matrix's layout among lanes is unspecified,
// so scores pass through shared memory as [query, key], where each lane takes two packs of keys.
// But without dropout they stay in their registers, if the driver turns out to lay out sums as it
// does left operands: whatever belongs to a query or a key can be loaded as a matrix too.

__exported import cooperative;
__exported import head;

static const uint own_count = subgroup_count * TILE;
static const uint other_count = 2 * TILE;
static const uint depth_tiles = HEAD_SIZE / TILE;
static const uint row_packs = HEAD_SIZE / pack_size;
static const uint row_stride = row_packs + 1;
static const uint second_rows = other_count * row_stride;
static const uint weight_room = other_count * (packs_per_tile + 1);

/// The others' rows of two tensors, the second from `second_rows`; at the start, the own rows of
/// one.
groupshared uint4 staged[2 * other_count * row_stride];
/// Two rooms for each subgroup, for 16-bit weights. Together they hold f32 scores. With any more, a
/// compute unit of NVIDIA's takes only one group at a time.
groupshared uint4 exchange[subgroup_count * 2 * weight_room];
/// Four numbers for each query, a kind at a time, and then the numbers from 0. Loaded with a stride
/// of 0, they repeat across a matrix.
groupshared float of_queries[4 * own_count + other_count];

/// How far a weight's logarithm may pass its row's known maximum before the sums are rescaled.
static const float headroom = 8.0;
static const uint fetched_count = other_count * row_packs / thread_count;

typealias OwnRows = Left[depth_tiles];
typealias ResultRows = Sums[depth_tiles];

typealias Scores = Sums[2];
typealias Weights = Left[2];

/// Subgroups pass different numbers of these, and lavapipe would count each as the whole group's.
/// Its lanes always run together.
void sync_subgroup() {
#if TILE == 8
  GroupMemoryBarrier();
#else
  GroupMemoryBarrierWithWaveSync();
#endif
}

void set_of_query(uint query, uint kind, float2 pair) {
  of_queries[kind * own_count + query] = pair.x;
  of_queries[(kind + 1) * own_count + query] = pair.y;
}

#define IS_CUT_bf16 1
#define IS_CUT_f16 0
#define IS_CUT(element) PASTE(IS_CUT_, element)
#define PASTE(a, b) a##b

/// A driver may just cut off the bits that bf16 lacks, so half of its last place is added first.
MatrixElement nearest(float value) {
#if IS_CUT(ELEMENT)
  const float half_place = asfloat(asuint(value) & 0xFF800000u) * (1.0 / 256.0);
  return MatrixElement(asfloat(asuint(value + half_place) & 0xFFFF0000u));
#else
  return MatrixElement(value);
#endif
}

Weights as_weights(Scores scores) {
  Weights weights = {Left(MatrixElement(0.0)), Left(MatrixElement(0.0))};
  [ForceUnroll] for (uint j = 0; j < 2; ++j) {
    for (uint i = 0; i < Sums.GetLength(); ++i) weights[j][i] = nearest(scores[j][i]);
  }
  return weights;
}

/// A thread's share of the others' rows of one tensor, on its way to shared memory. Rows beyond the
/// last have no weight.
struct Fetched {
  uint4 packs[fetched_count];

  __init(Ordered<ELEMENT> matrix, HeadRows rows, uint first_row, uint thread) {
    [ForceUnroll] for (uint i = 0; i < fetched_count; ++i) {
      const uint row = first_row + (i * thread_count + thread) / row_packs;
      packs[i] = 0;
      if (row < rows.count) packs[i] = matrix.words(rows.index(row, thread % row_packs * pack_size));
    }
  }

  /// For later rows, which spares the test: there is at least one.
  [mutating] void advance(Ordered<ELEMENT> matrix, HeadRows rows, uint first_row, uint thread) {
    [ForceUnroll] for (uint i = 0; i < fetched_count; ++i) {
      const uint row = min(first_row + (i * thread_count + thread) / row_packs, rows.count - 1);
      packs[i] = matrix.words(rows.index(row, thread % row_packs * pack_size));
    }
  }

  void stage(uint start, uint thread) {
    [ForceUnroll] for (uint i = 0; i < fetched_count; ++i) {
      const uint row = (i * thread_count + thread) / row_packs;
      staged[start + row * row_stride + thread % row_packs] = packs[i];
    }
  }
}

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
    const uint index = shape.first_group + group_index(group);
    const uint tile = index % tile_count;
    head = Head(shape, index / tile_count, owns_keys);
    thread = thread_in_group;
    // Under a causal mask the last queries have the most work, so they start first.
    first_of_group = (owns_keys ? tile : tile_count - 1 - tile) * own_count;
  }

  uint subgroup() { return thread / LANES; }
  uint first_own() { return first_of_group + subgroup() * TILE; }
  uint room(uint which) { return (subgroup() * 2 + which) * weight_room; }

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

  /// Each element is given its own number, as a sum and as an operand.
  bool can_stay_in_registers() {
    if (thread < other_count) of_queries[4 * own_count + thread] = float(thread);
    if (Sums.GetLength() != Left.GetLength() || head.has_dropout() || head.shape.scale <= 0.0)
      return false;
    const uint pack = thread % LANES;
    const float4 first = float(pack * pack_size) + float4(0, 1, 2, 3);
    const Pack numbers = Pack(first, first + 4.0);
    exchange[room(0) + 2 * pack] = asuint(numbers.low());
    exchange[room(0) + 2 * pack + 1] = asuint(numbers.high());
    exchange[room(1) + pack] = narrow_to_words<ELEMENT>(numbers);
    sync_subgroup();
    const Sums sums = Sums.Load<Order.RowMajor>(exchange, room(0), quads_per_tile);
    const Left left = Left.Load<Order.RowMajor>(exchange, room(1), packs_per_tile);
    bool are_alike = true;
    for (uint i = 0; i < Sums.GetLength(); ++i) are_alike = are_alike && sums[i] == float(left[i]);
    sync_subgroup();
    return WaveActiveAllTrue(are_alike);
  }

  /// The others that every own row sees, or is seen by: the first, and the end.
  uint2 plain_range(Input<i32> examples) {
    const uint first = first_own();
    if (first + TILE > (owns_keys ? head.key_count : head.shape.query_count)) return 0;
    if (!owns_keys)
      return uint2(head.first_key(examples, first + TILE - 1), head.visible_keys(examples, first));
    return uint2(head.first_query_seeing(examples, first + TILE - 1),
                 head.first_query_past(examples, first + 1));
  }

  void stage_both(Fetched first, Fetched second) {
    GroupMemoryBarrierWithGroupSync();
    first.stage(0, thread);
    second.stage(second_rows, thread);
  }

  OwnRows load_own(Ordered<ELEMENT> matrix, HeadRows rows) {
    stage_both(Fetched(matrix, rows, first_of_group, thread),
               Fetched(matrix, rows, first_of_group + other_count, thread));
    GroupMemoryBarrierWithGroupSync();
    OwnRows own;
    [ForceUnroll] for (uint d = 0; d < depth_tiles; ++d) {
      const uint from = subgroup() * TILE * row_stride + d * packs_per_tile;
      own[d] = Left.Load<Order.RowMajor>(staged, from, row_stride);
    }
    return own;
  }

  /// One kind of the queries' numbers, repeated for each key.
  Scores repeated(uint which) {
    Scores scores;
    [ForceUnroll] for (uint j = 0; j < 2; ++j) {
      const uint from = which * own_count + (owns_keys ? j : subgroup()) * TILE;
      scores[j] = owns_keys ? Sums.Load<Order.RowMajor>(of_queries, from, 0)
                            : Sums.Load<Order.ColumnMajor>(of_queries, from, 0);
    }
    return scores;
  }

  /// Notes the keys that a query sees, as its third and fourth numbers.
  void note_sight(Input<i32> examples, uint first_query) {
    const uint query = first_query + thread;
    set_of_query(thread, 2, float2(head.first_key(examples, query), head.visible_keys(examples, query)));
  }

  /// With minus infinity where a query does not see a key.
  Scores masked(Scores scores, uint first_other) {
    const Scores begins = repeated(2), ends = repeated(3);
    Scores result = scores;
    [ForceUnroll] for (uint j = 0; j < 2; ++j) {
      const Sums keys = owns_keys ? Sums.Load<Order.ColumnMajor>(of_queries, 4 * own_count, 0)
                                  : Sums.Load<Order.RowMajor>(of_queries, 4 * own_count + j * TILE, 0);
      for (uint i = 0; i < Sums.GetLength(); ++i) {
        const float key = keys[i] + float(owns_keys ? first_own() : first_other);
        if (key < begins[j][i] || key >= ends[j][i]) result[j][i] = minus_infinity();
      }
    }
    return result;
  }

  /// The dot products of the own rows with the rows staged at `start`.
  Scores dot_rows(OwnRows own, uint start) {
    Scores sums = {Sums(0.0), Sums(0.0)};
    [ForceUnroll] for (uint d = 0; d < depth_tiles; ++d) {
      [ForceUnroll] for (uint j = 0; j < 2; ++j) {
        const uint from = start + j * TILE * row_stride + d * packs_per_tile;
        sums[j] =
            multiply_add(own[d], Right.Load<Order.ColumnMajor>(staged, from, row_stride), sums[j]);
      }
    }
    return sums;
  }

  /// The two packs of scores that this lane takes.
  Pack[2] own_packs(Scores scores) {
    [ForceUnroll] for (uint j = 0; j < 2; ++j) {
      const uint to = room(0) + j * (owns_keys ? TILE * score_stride : quads_per_tile);
      scores[j].Store<order>(exchange, to, score_stride);
    }
    sync_subgroup();
    Pack packs[2];
    [ForceUnroll] for (uint i = 0; i < 2; ++i) {
      const uint index = room(0) + place(i).x * score_stride + 2 * place(i).y;
      packs[i] = Pack(asfloat(exchange[index]), asfloat(exchange[index + 1]));
    }
    sync_subgroup();
    return packs;
  }

  void write(uint which, uint i, Pack weights) {
    exchange[room(which) + place(i).x * weight_stride + place(i).y] =
        narrow_to_words<ELEMENT>(weights);
  }

  Weights written(uint which) {
    Weights weights;
    [ForceUnroll] for (uint j = 0; j < 2; ++j) {
      const uint from = room(which) + j * (owns_keys ? TILE * weight_stride : packs_per_tile);
      weights[j] = Left.Load<order>(exchange, from, weight_stride);
    }
    return weights;
  }

  /// Adds the rows staged at `start`, each times its weight.
  void weigh_rows(inout ResultRows result, Weights weights, uint start) {
    [ForceUnroll] for (uint j = 0; j < 2; ++j) {
      [ForceUnroll] for (uint d = 0; d < depth_tiles; ++d) {
        const uint rows = start + j * TILE * row_stride + d * packs_per_tile;
        result[d] = multiply_add(weights[j], Right.Load<Order.RowMajor>(staged, rows, row_stride),
                                 result[d]);
      }
    }
  }

  /// From the scores and their weights' gradients, the weights and the scores' gradients.
  void differentiate_in_registers(Scores scores, Scores gradients, Scores log_sums, Scores totals,
                                  out Weights weights, out Weights of_scores) {
    Scores first = scores, second = gradients;
    [ForceUnroll] for (uint j = 0; j < 2; ++j) {
      for (uint i = 0; i < Sums.GetLength(); ++i) {
        first[j][i] = exp2(scores[j][i] * head.score_scale() - log_sums[j][i]);
        second[j][i] = first[j][i] * (gradients[j][i] - totals[j][i]);
      }
    }
    weights = as_weights(first);
    of_scores = as_weights(second);
  }

  /// The same through shared memory. Only a tile that owns keys needs the weights.
  void differentiate(Scores all_scores, Scores all_gradients, uint first_other,
                     Input<f32> statistics, Input<i32> examples, out Weights weights,
                     out Weights of_scores) {
    const Pack scores[2] = own_packs(all_scores);
    const Pack gradients[2] = own_packs(all_gradients);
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
    sync_subgroup();
    weights = written(owns_keys ? 0 : 1);
    of_scores = written(1);
  }

  /// A lane's `factor` applies to the own row that it has in the forward pass.
  void store(Output<ELEMENT> matrix, HeadRows rows, ResultRows result, float factor) {
    const uint stride = 2 * quads_per_tile + 1;
    [ForceUnroll] for (uint d = 0; d < depth_tiles; d += 2) {
      sync_subgroup();
      result[d].Store<Order.RowMajor>(exchange, room(0), stride);
      result[d + 1].Store<Order.RowMajor>(exchange, room(0) + quads_per_tile, stride);
      sync_subgroup();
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
