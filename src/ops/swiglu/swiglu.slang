// variants: ELEMENT=f32|bf16|f16

import clamped;
import memory;

/// The operands' rows lie `stride` apart. With `has_dy`, `result` is the gate's gradient. If it
/// `clamps`, the function is that of clamped.slang.
[shader("compute")] [numthreads(group_size, 1, 1)]
void gate_by_silu(uniform uint row_count, uniform uint width, uniform uint stride,
                  uniform uint has_dy, uniform uint clamps, uniform Input<ELEMENT> gate, uniform Input<ELEMENT> up,
                  uniform Input<ELEMENT> dy, uniform Output<ELEMENT> result,
                  uniform Output<ELEMENT> up_gradient,
                  uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint row = thread_index(group, thread) / divide_up(width, pack_size);
  const uint column = thread_index(group, thread) % divide_up(width, pack_size) * pack_size;
  if (row >= row_count) return;
  const uint index = row * width + column;
  const int remaining = int(width - column);
  const uint source = row * stride + column;
  Pack gates, ups, upstream = Pack(0.0);
  // Without a branch among them, these loads are all in flight at once.
  const bool is_whole = remaining >= int(pack_size) && gate.is_aligned(source) && up.is_aligned(source);
  if (is_whole && has_dy == 0) {
    gates = gate.load_whole(source);
    ups = up.load_whole(source);
  } else if (is_whole && dy.is_aligned(index)) {
    gates = gate.load_whole(source);
    ups = up.load_whole(source);
    upstream = dy.load_whole(index);
  } else {
    gates = gate.load(source, remaining);
    ups = up.load(source, remaining);
    upstream = dy.load(index, has_dy != 0 ? remaining : 0);
  }
  if (clamps != 0) {
    Pack first = gates, second = ups;
    [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
      const float2 gating = float2(clamped_gate(gates[i]), clamped_gate_slope(gates[i]));
      first[i] = clamped_up(ups[i]) * (has_dy != 0 ? upstream[i] * gating.y : gating.x);
      second[i] = abs(ups[i]) <= float(clamp_limit) ? upstream[i] * gating.x : 0.0;
    }
    result.store(index, remaining, first);
    if (has_dy != 0) up_gradient.store(index, remaining, second);
    return;
  }
  const Pack bounded = Pack(min(-gates.low(), 80.0), min(-gates.high(), 80.0));
  const Pack sigmoids = Pack(1.0) / (exp(bounded) + 1.0);
  Pack factors = gates * sigmoids;
  if (has_dy != 0) {
    up_gradient.store(index, remaining, upstream * factors);
    factors = upstream * (sigmoids + factors * (Pack(1.0) - sigmoids));
  }
  result.store(index, remaining, factors * ups);
}
