// variants: ELEMENT=f32|bf16|f16

import memory;

[shader("compute")] [numthreads(group_size, 1, 1)]
void fill(uniform uint count, uniform float value, uniform Output<ELEMENT> y,
          uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint index = thread_index(group, thread) * pack_size;
  y.store(index, int(count - index), Pack(value));
}
