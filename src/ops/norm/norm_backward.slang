// One pass gives the gradients of the input, the weight and the bias. A few groups take all the
// rows in turn, keeping the sums for their columns in registers, and each leaves one row of
// `partials`, [group, 2, width]: the weight's and the bias's.
// variants: ELEMENT=f32 ACCESS=0 PACKS=2|4
// variants: ELEMENT=bf16|f16 ACCESS=0 PACKS=4
// targets: spirv cuda
// variants: ELEMENT=f32|bf16|f16 ACCESS=1 PACKS=2|4
// variants: ELEMENT=bf16|f16 ACCESS=1 PACKS=3
import heads;

struct NormGradientStrides {
  uint x;
  uint dy;
  uint dsum;
  uint dx;
}

/// What to do with `partials`, as in norm.h.
enum Partials : uint { none, overwrite, add }

struct TwoSums : ISummary {
  static const uint size = 2;
  static float4 merge(float4 a, float4 b) { return a + b; }
}

/// What there are registers to spare for: the next row, its statistics, and the weights.
static const bool holds_next = ACCESS == 1 && ELEMENT.size_bytes == 2 && PACKS != 3;
#ifdef TARGET_CUDA
static const bool reads_early = ACCESS == 1 && PACKS != 3;
#else
static const bool reads_early = holds_next || (ACCESS == 1 && PACKS == 4);
#endif
static const bool holds_weights = reads_early && (PACKS == 4 || !holds_next);

/// The mean and the scale of a team's row.
float2 statistics_of(Team team, Input<f32> statistics) {
  if (team.width == 0) return 0.0;
  return float2(statistics.at(2 * team.row), statistics.at(2 * team.row + 1));
}

/// The weights of a thread's columns.
struct Weights {
  Pack packs[PACKS];

  __init(Input<f32> weight, Stretch stretch) {
    [ForceUnroll] for (uint pack = 0; pack < PACKS; ++pack) {
      packs[pack] = Pack(0.0);
      if (holds_weights && stretch.has(pack)) packs[pack] = stretch.load_weights(weight, pack);
    }
  }

  Pack get(Input<f32> weight, Stretch stretch, uint pack) {
    if (holds_weights || !stretch.has(pack)) return packs[pack];
    return stretch.load_weights(weight, pack);
  }
}

/// What a thread keeps of a stretch while the row is reduced. Columns that do not exist have no
/// gradient, and so add nothing to any sum.
struct Terms {
  Pack units[PACKS];  ///< The normalised inputs.
  Pack weighted[PACKS];

  __init(Held inputs, Held upstream, float2 statistics, Weights weights, Input<f32> weight,
         Stretch stretch) {
    [ForceUnroll] for (uint pack = 0; pack < PACKS; ++pack) {
      units[pack] = (inputs.get(pack) - statistics.x) * statistics.y;
      weighted[pack] = upstream.get(pack) * weights.get(weight, stretch, pack);
    }
  }
}

/// A thread's sums for the columns of its stretch.
struct ColumnSums {
  float2 sums[PACKS * pack_size];

  __init() {
    [ForceUnroll] for (uint i = 0; i < PACKS * pack_size; ++i) sums[i] = 0.0;
  }

  [mutating] void add(uint pack, Pack for_weight, Pack for_bias) {
    [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
      sums[pack * pack_size + i] += float2(for_weight[i], for_bias[i]);
    }
  }

  /// Joins those of the group's teams, writes them, and starts again from 0. Sums move up in turn,
  /// so that the code for two of them is compiled once.
  [mutating] void flush(Rows rows, uint group, uint thread, Stretch stretch, Output<f32> partials,
                        bool adds) {
    [loop] for (uint first = 0; first < PACKS * pack_size; first += 2) {
      [ForceUnroll] for (uint i = 0; i < 4; ++i) partial_results[i][thread] = sums[i / 2][i % 2];
      GroupMemoryBarrierWithGroupSync();
      [loop] for (uint i = 0; i < 4 && thread < rows.team_size; ++i) {
        const uint column = stretch.column(first / pack_size, first % pack_size + i / 2);
        if (column >= rows.width) continue;
        const uint index = (2 * group + i % 2) * rows.width + column;
        float total = adds ? partials.at(index) : 0.0;
        for (uint other = thread; other < group_size; other += rows.team_size) {
          total += partial_results[i][other];
        }
        partials.set(index, total);
      }
      GroupMemoryBarrierWithGroupSync();
      [ForceUnroll] for (uint i = 0; i < PACKS * pack_size; ++i) {
        sums[i] = i + 2 < PACKS * pack_size ? sums[(i + 2) % (PACKS * pack_size)] : 0.0;
      }
    }
  }
}

// groups: PACKS < 4 ? 2 : 1
[shader("compute")] [numthreads(group_size, 1, 1)]
void norm_backward(uniform Rows rows, uniform Heads heads, uniform NormGradientStrides strides,
                   uniform uint group_count, uniform uint has_dsum, uniform uint partials_use,
                   uniform Input<ELEMENT> x, uniform Input<f32> weight,
                   uniform Input<f32> statistics, uniform Input<ELEMENT> dy,
                   uniform Input<ELEMENT> dsum, uniform Output<ELEMENT> dx,
                   uniform Output<f32> partials,
                   uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint round_count =
      max(divide_up(rows.count, group_count * (group_size / rows.team_size)), 1);
  // Only one variant is given rows that it cannot hold. Knowing that spares many registers.
  const uint stretches = ACCESS == 0 && PACKS == 4 ? stretch_count(rows) : 1;
  const Partials use = Partials(partials_use);
  const Stretch own = Stretch(Team(rows, 0, thread), 0, rows.width, x, 0);
  const Weights weights = Weights(weight, own);
  ColumnSums columns = ColumnSums();
  float2 upcoming = 0.0;
  const Team first = Team(rows, group.x, thread);
  if (reads_early) upcoming = statistics_of(first, statistics);
  const Stretch opening = Stretch(first, 0, holds_next ? first.width : 0, x, 0);
  HeadPlace next_place = heads.place_of(first);
  Held next_inputs = Held(x, next_place.start(strides.x), opening, 0.0);
  Held next_upstream = Held(dy, next_place.start(strides.dy), opening, 0.0);
  for (uint round = 0; round < round_count; ++round) {
    const Team team = Team(rows, round * group_count + group.x, thread);
    const HeadPlace place = next_place;
    const float2 moments = reads_early ? upcoming : statistics_of(team, statistics);

    const Team next = Team(rows, (round + 1) * group_count + group.x, thread);
    const Stretch ahead = Stretch(next, 0, next.width, x, 0);
    next_place = heads.place_of(next);
    Held inputs = next_inputs;
    Held upstream = next_upstream;
    if (holds_next) {
      next_inputs = Held(x, next_place.start(strides.x), ahead, 0.0);
      next_upstream = Held(dy, next_place.start(strides.dy), ahead, 0.0);
    }
    Terms terms;
    float4 sums = 0.0;
    for (uint left = stretches; left > 0; --left) {
      const Stretch stretch = Stretch(team, left - 1, team.width, x, 0);
      if (!holds_next) {
        inputs = Held(x, place.start(strides.x), stretch, 0.0);
        upstream = Held(dy, place.start(strides.dy), stretch, 0.0);
        ahead.prefetch(x, next_place.start(strides.x));
        ahead.prefetch(dy, next_place.start(strides.dy));
      }
      if (reads_early) upcoming = statistics_of(next, statistics);
      terms = Terms(inputs, upstream, moments, weights, weight, stretch);
      [ForceUnroll] for (uint pack = 0; pack < PACKS; ++pack) {
        sums.x += terms.weighted[pack].total();
        sums.y += (terms.weighted[pack] * terms.units[pack]).total();
        columns.add(pack, upstream.get(pack) * terms.units[pack], upstream.get(pack));
      }
      // A row that is too long to hold leaves no room for its sums either.
      if (stretches > 1 && use != Partials.none) {
        columns.flush(rows, group.x, thread, stretch, partials, use == Partials.add || round > 0);
      }
    }
    if (has_dsum != 0) ahead.prefetch(dsum, next_place.start(strides.dsum));
    sums = team.reduce<TwoSums>(rows, sums) * (moments.y / rows.width);
    const float shift = heads.centered != 0 ? sums.x : 0.0;

    for (uint number = 0; number < stretches; ++number) {
      const Stretch stretch = Stretch(team, number, team.width, x, 0);
      if (number > 0) {
        inputs = Held(x, place.start(strides.x), stretch, 0.0);
        upstream = Held(dy, place.start(strides.dy), stretch, 0.0);
        terms = Terms(inputs, upstream, moments, weights, weight, stretch);
      }
      Pack results[PACKS];
      [ForceUnroll] for (uint pack = 0; pack < PACKS; ++pack) {
        results[pack] = terms.weighted[pack] * moments.y - (terms.units[pack] * sums.y + shift);
      }
      if (has_dsum != 0) {
        const Held carried = Held(dsum, place.start(strides.dsum), stretch, 0.0);
        [ForceUnroll] for (uint pack = 0; pack < PACKS; ++pack) {
          results[pack] = results[pack] + carried.get(pack);
        }
      }
      [ForceUnroll] for (uint pack = 0; pack < PACKS; ++pack) {
        if (stretch.has(pack)) stretch.store(dx, place.start(strides.dx), pack, results[pack]);
      }
    }
  }
  if (stretches == 1 && use != Partials.none) {
    columns.flush(rows, group.x, thread, own, partials, use == Partials.add);
  }
}
