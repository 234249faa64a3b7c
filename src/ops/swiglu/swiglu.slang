// variants: ELEMENT=f32|bf16|f16

import memory;

/// With `has_dy`, `result` is the gate's gradient.
[shader("compute")] [numthreads(group_size, 1, 1)]
void gate_by_silu(uniform uint count, uniform uint has_dy, uniform Input<ELEMENT> gate,
                  uniform Input<ELEMENT> up, uniform Input<ELEMENT> dy,
                  uniform Output<ELEMENT> result, uniform Output<ELEMENT> up_gradient,
                  uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint index = thread_index(group, thread) * pack_size;
  const int remaining = int(count - index);
  const Pack gates = gate.load(index, remaining);
  const Pack ups = up.load(index, remaining);
  const Pack bounded = Pack(min(-gates.low(), 80.0), min(-gates.high(), 80.0));
  const Pack sigmoids = Pack(1.0) / (exp(bounded) + 1.0);
  Pack factors = gates * sigmoids;
  if (has_dy != 0) {
    const Pack upstream = dy.load(index, remaining);
    up_gradient.store(index, remaining, upstream * factors);
    factors = upstream * (sigmoids + factors * (Pack(1.0) - sigmoids));
  }
  result.store(index, remaining, factors * ups);
}
