import memory;
import random;

/// Copies the state into a key, and counts the draw.
[shader("compute")] [numthreads(4, 1, 1)]
void next_key(uniform Output<i32> state, uniform Output<i32> key, uint thread : SV_GroupIndex) {
  const int word = state.stored(thread);
  key.set_stored(thread, word);
  if (thread == 2) state.set_stored(thread, word + 1);
}

/// Box and Muller's transform, on the upper 24 bits of each word.
float2 normal_pair(uint2 bits) {
  const float2 uniforms = float2(uint2((bits.x >> 8) + 1, bits.y >> 8)) / 16777216.0;
  const float angle = 6.2831853 * (uniforms.y - 0.5);
  return sqrt(max(-2.0 * log(uniforms.x), 0.0)) * float2(cos(angle), sin(angle));
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void draw_normal(uniform uint count, uniform uint first_quad, uniform float deviation,
                 uniform uint stream, uniform Input<i32> key, uniform Output<f32> y,
                 uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint quad = thread_index(group, thread);
  RandomBits random = {};
  random.read_key(key, stream);
  const uint4 bits = random.at(first_quad + quad, 0);
  y.store_quad(quad * 4, int(count - quad * 4),
               deviation * float4(normal_pair(bits.xy), normal_pair(bits.zw)));
}
