// variants: ELEMENT=f32|bf16|f16

import strided;

/// `shape` is [1, batch, time, width]. This launch has `cache_rows` of the cache from `first_row`.
[shader("compute")] [numthreads(group_size, 1, 1)]
void write_rows(uniform uint4 shape, uniform uint4 row_strides, uniform uint4 cache_strides,
                uniform uint first_row, uniform uint cache_rows, uniform Input<i32> positions,
                uniform Input<ELEMENT> rows, uniform Output<ELEMENT> cache,
                uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  Place place = Place(shape, group, thread);
  if (place.count == 0) return;
  const Pack values = place.load(rows, row_strides);
  place.position.z = positions.stored(place.position.z) - first_row;
  if (place.position.z < cache_rows) place.store(cache, cache_strides, values);
}
