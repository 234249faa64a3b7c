// The product on cooperative matrices.
// specializes: matmul
// targets: spirv
// variants: ELEMENT=bf16 RESULT=bf16|f32 TILE=16 WIDTH=16 DEPTH=16 LANES=32 A_DEEP=0|1 B_DEEP=0|1
// variants: ELEMENT=f16 RESULT=f16|f32 TILE=16 WIDTH=16 DEPTH=16 LANES=32 A_DEEP=0|1 B_DEEP=0|1
// variants: ELEMENT=f16 RESULT=f16|f32 TILE=8 WIDTH=16 DEPTH=16 LANES=16 A_DEEP=0|1 B_DEEP=0|1
// variants: ELEMENT=f16 RESULT=f16|f32 TILE=8 WIDTH=8 DEPTH=8|16 LANES=8 A_DEEP=0|1 B_DEEP=0|1

import cooperative_tile;

[shader("compute")] [numthreads(thread_count, 1, 1)]
void matmul_cooperative(uniform Product product, uniform Operand a_layout, uniform Operand b_layout,
                        uniform Ordered<ELEMENT> a, uniform Ordered<ELEMENT> b, uniform Input<f32> bias,
                        uniform Output<RESULT> c,
                        uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint3 tile = product.banded_tile_of(group, edge);
  if (tile.x >= product.batch_count) return;
  Product own = product;
  if (tile.x + 1 == product.batch_count) own.k -= product.last_shortfall;
  multiply_tile(own, a_layout, b_layout, tile, a, b, bias, c, thread);
}
