// Kernels that take or give positions along lines. A line of values has `length` elements, and
// one of ids has `count`.

import memory;

[shader("compute")] [numthreads(group_size, 1, 1)]
void gather_in_lines(uniform uint line_count, uniform uint length, uniform uint count,
                     uniform Input<f32> x, uniform Input<i32> ids, uniform Output<f32> y,
                     uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint index = thread_index(group, thread);
  if (index / count >= line_count) return;
  const uint id = uint(ids.stored(index));
  float value = not_a_number();
  if (id < length) value = x.at(index / count * length + id);
  y.set(index, value);
}

/// Takes the ids from `begin` to `end`. Each of a line's `lanes` threads owns some of its places.
[shader("compute")] [numthreads(group_size, 1, 1)]
void scatter_in_lines(uniform uint line_count, uniform uint length, uniform uint count,
                      uniform uint begin, uniform uint end, uniform uint lanes, uniform uint adds,
                      uniform Input<f32> values, uniform Input<i32> ids, uniform Output<f32> y,
                      uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint line = thread_index(group, thread) / lanes;
  if (line >= line_count) return;
  bool is_spoilt = false;
  for (uint i = line * count + begin; i < line * count + end; ++i) {
    const uint id = uint(ids.stored(i));
    is_spoilt = is_spoilt || id >= length;
    if (id >= length || id % lanes != thread % lanes) continue;
    y.set(line * length + id, values.at(i) + (adds != 0 ? y.at(line * length + id) : 0.0));
  }
  if (is_spoilt && thread % lanes == 0) y.set(line * length, not_a_number());
}

/// A value as a whole number of the same order, and its id turned so that the first is largest.
uint2 standing(Input<f32> x, uint first, uint id) {
  const float value = x.at(first + id);
  const uint bits = asuint(value);
  const uint order = bits > 0x80000000u ? ~bits : bits | 0x80000000u;
  return uint2(is_nan(value) ? ~0u : order, ~id);
}

bool is_below(uint2 a, uint2 b) { return a.x < b.x || (a.x == b.x && a.y < b.y); }

groupshared uint2 leaders[group_size];

/// Writes id number `rank` of each line, which is that of the largest value after the earlier ones.
[shader("compute")] [numthreads(group_size, 1, 1)]
void find_next_largest(uniform uint line_count, uniform uint length, uniform uint count,
                       uniform uint rank, uniform uint lanes, uniform Input<f32> x,
                       uniform Output<i32> ids,
                       uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint line = thread_index(group, thread) / lanes;
  uint2 best = 0;
  if (line < line_count) {
    uint2 earlier = 0;
    if (rank > 0) earlier = standing(x, line * length, uint(ids.stored(line * count + rank - 1)));
    for (uint id = thread % lanes; id < length; id += lanes) {
      const uint2 own = standing(x, line * length, id);
      if (is_below(best, own) && (rank == 0 || is_below(own, earlier))) best = own;
    }
  }
  for (uint step = lanes / 2; step > 0; step /= 2) {
    leaders[thread] = best;
    GroupMemoryBarrierWithGroupSync();
    if (is_below(best, leaders[thread ^ step])) best = leaders[thread ^ step];
    GroupMemoryBarrierWithGroupSync();
  }
  if (line < line_count && thread % lanes == 0) ids.set_stored(line * count + rank, int(~best.y));
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void widen_ids(uniform uint count, uniform Input<i32> ids, uniform Output<f32> y,
               uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint index = thread_index(group, thread);
  if (index < count) y.set(index, float(int(ids.stored(index))));
}
