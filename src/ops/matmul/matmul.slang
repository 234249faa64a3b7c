// The portable product.
// variants: ELEMENT=f32 RESULT=f32
// variants: ELEMENT=bf16 RESULT=bf16|f32
// variants: ELEMENT=f16 RESULT=f16|f32

import matmul_tile;

[shader("compute")] [numthreads(group_size, 1, 1)]
void matmul(uniform Product product, uniform Operand a_layout, uniform Operand b_layout,
            uniform Input<ELEMENT> a, uniform Input<ELEMENT> b, uniform Input<f32> bias,
            uniform Output<RESULT> c, uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint3 tile = product.tile_of(group, edge);
  if (tile.x >= product.batch_count) return;
  multiply_tile(product, a_layout, b_layout, tile, a, b, bias, c, thread);
}
