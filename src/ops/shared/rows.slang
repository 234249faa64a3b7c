// Reductions along rows. A team of threads shares a row, and a group holds as many teams as fit.

__exported import combine;
__exported import memory;

struct Rows {
  uint count;
  uint width;
  uint team_size;  ///< A power of two, up to the group's size.
}

groupshared float partial_results[group_size];

#if defined(TARGET_CUDA)
// Slang's wave functions would track the active lanes, which here are always all of them.
uint subgroup_size() { return 32; }
float swap_lanes(float value, uint mask) { __intrinsic_asm "__shfl_xor_sync(~0u, $0, $1)"; }
#elif defined(TARGET_SPIRV)
uint subgroup_size() { return WaveGetLaneCount(); }
float swap_lanes(float value, uint mask) { return WaveShuffle(value, WaveGetLaneIndex() ^ mask); }
#else
// The WebGPU device defines these, according to what its adapter offers.
bool has_subgroups() { __intrinsic_asm "has_subgroups()"; }
uint subgroup_size() { __intrinsic_asm "subgroup_size()"; }
float swap_lanes(float value, uint mask) { __intrinsic_asm "swap_lanes($0, $1)"; }
#endif

/// Every thread of a group must reach each reduction. One beyond the last row has a `width` of 0.
struct Team {
  uint thread;
  uint size;
  uint row;
  uint width;
  bool is_leader;

  __init(Rows rows, uint3 group, uint thread_in_group) {
    thread = thread_in_group;
    size = rows.team_size;
    const uint shift = firstbithigh(size);
    row = group_index(group) * (group_size >> shift) + (thread >> shift);
    width = row < rows.count ? rows.width : 0;
    is_leader = row < rows.count && (thread & (size - 1)) == 0;
  }

  /// A thread visits the packs at `first_column`, and from there in steps of `column_step`.
  uint first_column() { return (thread & (size - 1)) * pack_size; }
  uint column_step() { return size * pack_size; }
  int remaining(uint column) { return int(width - column); }

  /// From and to a contiguous tensor.
  Pack load<E : IElement>(Input<E> x, uint column) {
    return x.load(row * width + column, remaining(column));
  }
  void store<E : IElement>(Output<E> y, uint column, Pack pack) {
    y.store(row * width + column, remaining(column), pack);
  }

  /// Each thread gets the whole team's result.
  float reduce<How : ICombine>(float value) {
    float result = value;
#ifdef TARGET_WGSL
    if (!has_subgroups()) return exchange<How>(exchange<How>(result, min(size, 16), 1), size, 16);
#endif
    const uint lanes = min(size, subgroup_size());
    for (uint mask = 1; mask < lanes; mask *= 2) {
      result = How.combine(result, swap_lanes(result, mask));
    }
#ifdef TARGET_WGSL
    // WGSL allows no barrier that depends on the subgroup's size, nor on any member of a struct
    // that also holds the thread's index.
    return exchange<How>(result, size, lanes);
#else
    return size > lanes ? exchange<How>(result, size, lanes) : result;
#endif
  }

  float sum(float value) { return reduce<Sum>(value); }
  float maximum(float value) { return reduce<Maximum>(value); }

  /// Joins the values of every `step`-th thread among this thread's `span`, in shared memory.
  float exchange<How : ICombine>(float value, uint span, uint step) {
    partial_results[thread] = value;
    GroupMemoryBarrierWithGroupSync();
    const uint first = thread & ~(span - 1);
    float result = partial_results[first];
    for (uint i = step; i < span; i += step) result = How.combine(result, partial_results[first + i]);
    GroupMemoryBarrierWithGroupSync();
    return result;
  }
}

/// A row's maximum and the sum of exp(x - maximum), gathered in one pass. A row of -inf sums to 0.
struct Exponentials {
  float maximum = lowest_float;
  float sum = 0.0;

  [mutating] void add(Pack pack) {
    const float raised = max(maximum, pack.largest());
    sum = sum * exp(maximum - raised) + exp(pack - raised).total();
    maximum = raised;
  }

  Exponentials across(Team team) {
    const float overall = team.maximum(maximum);
    return {overall, team.sum(sum * exp(maximum - overall))};
  }

  /// 0 for a row of -inf, which then stays -inf when this is subtracted.
  float log_sum() { return sum < 0.5 ? 0.0 : log(sum); }
}
