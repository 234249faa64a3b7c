// variants: ELEMENT=f32|bf16|f16

import memory;
import random;

[shader("compute")] [numthreads(group_size, 1, 1)]
void dropout(uniform uint count, uniform uint first_pack, uniform uint threshold,
             uniform uint stream, uniform Input<i32> key, uniform Input<ELEMENT> x,
             uniform Output<ELEMENT> y, uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint pack = thread_index(group, thread);
  const uint index = pack * pack_size;
  RandomBits random = {};
  random.read_key(key, stream);
  const Pack factors = random.dropout_factors(first_pack + pack, 0, threshold);
  y.store(index, int(count - index), x.load(index, int(count - index)) * factors);
}
