// A thread takes a pack of pairs in a few of one token's heads, which share their angles.
// variants: ELEMENT=f32|bf16|f16

import memory;
import rotation;

static const uint heads_per_thread = 4;

struct RopeShape {
  uint batch_count;
  uint time;
  uint head_count;
  uint pair_count;    ///< Half the head size.
  uint batch_stride;  ///< Of both `x` and `y`, whose time steps are contiguous.
  uint position_batch_stride;
  float amplitude;
  float direction;  ///< -1 turns back, which gives the gradient.
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void rotate_heads(uniform RopeShape shape, uniform Input<ELEMENT> x, uniform Input<i32> positions,
                  uniform Input<f32> frequencies, uniform Output<ELEMENT> y,
                  uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint packs = divide_up(shape.pair_count, pack_size);
  const uint runs = divide_up(shape.head_count, heads_per_thread);
  const uint index = thread_index(group, thread);
  const uint batch = index / packs / runs / shape.time;
  if (batch >= shape.batch_count) return;
  const uint step = index / packs / runs % shape.time;
  const uint first_head = index / packs % runs * heads_per_thread;
  const uint column = index % packs * pack_size;
  const int remaining = int(shape.pair_count - column);

  const int position = positions.stored(batch * shape.position_batch_stride + step);
  const Pack rates = frequencies.load(column, remaining);
  float2 rotations[pack_size];
  [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
    rotations[i] = rotation_of(position, rates[i]) * float2(1.0, shape.direction) * shape.amplitude;
  }
  const uint head_size = 2 * shape.pair_count;
  const uint start = batch * shape.batch_stride + step * shape.head_count * head_size + column;
  const uint end = min(first_head + heads_per_thread, shape.head_count);
  for (uint head = first_head; head < end; ++head) {
    const uint at = start + head * head_size;
    Pack first = x.load(at, remaining);
    Pack second = x.load(at + shape.pair_count, remaining);
    [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
      const float2 pair = rotate(float2(first[i], second[i]), rotations[i]);
      first[i] = pair.x;
      second[i] = pair.y;
    }
    y.store(at, remaining, first);
    y.store(at + shape.pair_count, remaining, second);
  }
}
