// variants: ELEMENT=f32|bf16|f16 RESULT=f32|bf16|f16

import strided;

[shader("compute")] [numthreads(group_size, 1, 1)]
void copy(uniform uint4 shape, uniform uint4 x_strides, uniform uint4 y_strides,
          uniform Input<ELEMENT> x, uniform Output<RESULT> y,
          uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Place place = Place(shape, group, thread);
  place.store(y, y_strides, place.load(x, x_strides));
}
