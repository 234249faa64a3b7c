// variants: ELEMENT=f32|bf16|f16

import memory;

/// The operands' rows lie `stride` apart. With `has_dy`, `result` is the gate's gradient.
[shader("compute")] [numthreads(group_size, 1, 1)]
void gate_by_silu(uniform uint row_count, uniform uint width, uniform uint stride,
                  uniform uint has_dy, uniform Input<ELEMENT> gate, uniform Input<ELEMENT> up,
                  uniform Input<ELEMENT> dy, uniform Output<ELEMENT> result,
                  uniform Output<ELEMENT> up_gradient,
                  uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint row = thread_index(group, thread) / divide_up(width, pack_size);
  const uint column = thread_index(group, thread) % divide_up(width, pack_size) * pack_size;
  if (row >= row_count) return;
  const uint index = row * width + column;
  const int remaining = int(width - column);
  const Pack gates = gate.load(row * stride + column, remaining);
  const Pack ups = up.load(row * stride + column, remaining);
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
