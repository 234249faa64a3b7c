// variants: ELEMENT=f32|bf16|f16

import memory;

[shader("compute")] [numthreads(group_size, 1, 1)]
void softplus(uniform uint count, uniform Input<ELEMENT> x, uniform Output<ELEMENT> y,
              uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint index = thread_index(group, thread) * pack_size;
  Pack values = x.load(index, int(count - index));
  // This form of log(1 + exp(x)) cannot overflow.
  [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
    values[i] = max(values[i], 0.0) + log(1.0 + exp(-abs(values[i])));
  }
  y.store(index, int(count - index), values);
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void softplus_backward(uniform uint count, uniform Input<ELEMENT> x, uniform Input<ELEMENT> dy,
                       uniform Output<ELEMENT> dx, uint3 group : SV_GroupID,
                       uint thread : SV_GroupIndex) {
  const uint index = thread_index(group, thread) * pack_size;
  const Pack values = x.load(index, int(count - index));
  Pack gradients = dy.load(index, int(count - index));
  [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
    gradients[i] /= 1.0 + exp(min(-values[i], 80.0));
  }
  dx.store(index, int(count - index), gradients);
}
