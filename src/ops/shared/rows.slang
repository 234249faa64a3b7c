// Reductions along rows. A team of threads shares a row. A group holds as many teams as fit, or is
// one part of a team that is larger. row_strategy.h chooses.
__exported import combine;
__exported import memory;

/// A team of several groups is a cluster, or else takes two launches: the first leaves each group's
/// summary in a buffer, and the second starts from those.
enum Stage : uint { whole, gather, finish }

struct Rows {
  uint count;
  uint width;
  uint team_size;  ///< A power of two.
  uint stage;
}

/// What a row is reduced to: up to four floats, and how two of them join.
interface ISummary {
  static const uint size;
  static float4 merge(float4 a, float4 b);
}

struct Scalar<How : ICombine> : ISummary {
  static const uint size = 1;
  static float4 merge(float4 a, float4 b) { return float4(How.combine(a.x, b.x), 0.0, 0.0, 0.0); }
}

/// A maximum, and the sum of exp(x - maximum). A row of -inf sums to 0.
struct Exponentials : ISummary {
  static const uint size = 2;

  static float4 none() { return float4(lowest_float, 0.0, 0.0, 0.0); }

  static float4 merge(float4 a, float4 b) {
    const float maximum = max(a.x, b.x);
    return float4(maximum, a.y * exp(a.x - maximum) + b.y * exp(b.x - maximum), 0.0, 0.0);
  }

  static float2 add(float2 summary, Pack pack) {
    const float maximum = max(summary.x, pack.largest());
    return float2(maximum, summary.y * exp(summary.x - maximum) + exp(pack - maximum).total());
  }

  /// 0 for a row of -inf, which then stays -inf when this is subtracted.
  static float log_sum(float4 summary) { return summary.y < 0.5 ? 0.0 : log(summary.y); }
}

groupshared float partial_results[4][group_size];

#if defined(TARGET_CUDA)
// Slang's wave functions would track the active lanes, which here are always all of them.
uint subgroup_size() { return 32; }
float swap_lanes(float value, uint mask) { __intrinsic_asm "__shfl_xor_sync(~0u, $0, $1)"; }
void join_cluster() { __intrinsic_asm "join_cluster()"; }
float4* gather_from_cluster(float4 value) { __intrinsic_asm "gather_from_cluster($0)"; }
#elif defined(TARGET_SPIRV)
uint subgroup_size() { return WaveGetLaneCount(); }
float swap_lanes(float value, uint mask) { return WaveShuffle(value, WaveGetLaneIndex() ^ mask); }
#else
// The WebGPU device defines these, according to what its adapter offers.
bool has_subgroups() { __intrinsic_asm "has_subgroups()"; }
uint subgroup_size() { __intrinsic_asm "subgroup_size()"; }
float swap_lanes(float value, uint mask) { __intrinsic_asm "swap_lanes($0, $1)"; }
#endif

/// Over each `count` neighbours in a subgroup.
float4 join_lanes<S : ISummary>(float4 summary, uint count) {
  float4 result = summary;
  for (uint mask = 1; mask < count; mask *= 2) {
    float4 other = 0.0;
    [ForceUnroll] for (uint i = 0; i < S.size; ++i) other[i] = swap_lanes(result[i], mask);
    result = S.merge(result, other);
  }
  return result;
}

/// Not members of Team, which differs between threads: WGSL allows no barrier that depends on such
/// a struct, nor on a variable of the module. So each reduction takes the kernel's own `rows`.
uint part_count(Rows rows) { return divide_up(rows.team_size, group_size); }
bool is_at(Rows rows, Stage stage) { return Stage(rows.stage) == stage; }

/// Every thread of a group must reach each reduction. One beyond the last row has a `width` of 0.
struct Team {
  uint group;
  uint thread;  ///< In the group.
  uint size;
  uint member;  ///< This thread's number in the team.
  uint row;
  uint width;
  bool is_leader;

  __init(Rows rows, uint group_number, uint thread_in_group) {
    group = group_number;
    thread = thread_in_group;
    size = rows.team_size;
    member = (group * group_size + thread) & (size - 1);
    row = (group * group_size + thread) >> firstbithigh(size);
    width = row < rows.count ? rows.width : 0;
    is_leader = row < rows.count && member == 0;
  }

  /// A thread visits the packs at `first_column`, and from there in steps of `column_step`.
  uint first_column() { return member * pack_size; }
  uint column_step() { return size * pack_size; }
  int remaining(uint column) { return int(width - column); }

  /// From a contiguous tensor.
  Pack load<E : IElement>(Input<E> x, uint column) {
    return x.load(row * width + column, remaining(column));
  }

  float sum(Rows rows, float value) { return reduce<Scalar<Sum>>(rows, value).x; }
  float maximum(Rows rows, float value) { return reduce<Scalar<Maximum>>(rows, value).x; }

  /// Each thread gets the result of the team's threads in its group.
  float4 reduce<S : ISummary>(Rows rows, float4 summary) {
    const uint span = min(rows.team_size, group_size);
    float4 result = summary;
#ifdef TARGET_WGSL
    if (!has_subgroups()) return exchange<S>(exchange<S>(result, min(span, 16), 1), span, 16);
#endif
    const uint lanes = min(span, subgroup_size());
    result = join_lanes<S>(result, lanes);
#ifdef TARGET_WGSL
    // Nor may a barrier depend on the subgroup's size, which is at least 4.
    return span > 4 ? exchange<S>(result, span, lanes) : result;
#else
    if (span <= lanes) return result;
    // Neighbours share out the subgroups' results, and then join again.
    const uint ways = min(span >> firstbithigh(lanes), lanes);
    result = exchange<S>(result, span, lanes * ways, (thread & (ways - 1)) * lanes);
    return join_lanes<S>(result, ways);
#endif
  }

  /// A kernel that calls `reduce_parts` calls this first, before it reads anything.
  void assemble(Rows rows) {
#ifdef TARGET_CUDA
    if (part_count(rows) > 1 && is_at(rows, Stage.whole)) join_cluster();
#endif
  }

  /// The same over all of the team's groups, once in a kernel. When gathering, the result only goes
  /// to `partials`. When finishing, `summary` must be that of nothing.
  float4 reduce_parts<S : ISummary>(Rows rows, float4 summary, Output<f32> partials) {
    float4 result = summary;
    // Read up front: Chromium takes `rows` as not uniform once only some threads have passed it on.
    const uint parts = part_count(rows);
    if (is_at(rows, Stage.finish) && thread < parts && row < rows.count) {
      result = asfloat(partials.words(4 * (row * parts + thread)));
    }
    result = reduce<S>(rows, result);
    if (is_at(rows, Stage.gather) && thread == 0 && row < rows.count) {
      partials.set_words(4 * group, asuint(result));
    }
#ifdef TARGET_CUDA
    if (part_count(rows) > 1 && is_at(rows, Stage.whole)) {
      float4* gathered = gather_from_cluster(result);
      result = gathered[thread & (part_count(rows) - 1)];
      result = reduce<S>({0, 0, part_count(rows), 0}, result);
    }
#endif
    return result;
  }

  /// Joins the values of every `step`-th thread among this thread's `span`, from the `first` on, in
  /// shared memory.
  float4 exchange<S : ISummary>(float4 summary, uint span, uint step, uint first = 0) {
    [ForceUnroll] for (uint i = 0; i < S.size; ++i) partial_results[i][thread] = summary[i];
    GroupMemoryBarrierWithGroupSync();
    float4 result = 0.0;
    for (uint offset = 0; offset < span; offset += step) {
      float4 other = 0.0;
      [ForceUnroll] for (uint i = 0; i < S.size; ++i) {
        other[i] = partial_results[i][(thread & ~(span - 1)) + first + offset];
      }
      result = offset == 0 ? other : S.merge(result, other);
    }
    GroupMemoryBarrierWithGroupSync();
    return result;
  }
}
