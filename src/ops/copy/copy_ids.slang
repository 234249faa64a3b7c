// Ids do not pass through f32, which would round those above 2^24.
// specializes: copy

import strided;

[shader("compute")] [numthreads(group_size, 1, 1)]
void copy_ids(uniform uint4 shape, uniform uint4 x_strides, uniform uint4 y_strides,
              uniform Input<i32> x, uniform Output<i32> y,
              uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Place place = Place(shape, group, thread);
  for (int i = 0; i < min(place.count, int(pack_size)); ++i) {
    y.set_stored(place.index(y_strides) + i * y_strides.w,
                 x.stored(place.index(x_strides) + i * x_strides.w));
  }
}
