// The product of groups on cooperative matrices.
// specializes: grouped_matmul
// targets: spirv
// variants: ELEMENT=bf16 RESULT=bf16 TILE=16 LANES=32 A_DEEP=1 B_DEEP=0|1
// variants: ELEMENT=f16 RESULT=f16 TILE=16 LANES=32 A_DEEP=1 B_DEEP=0|1
// variants: ELEMENT=bf16|f16 RESULT=f32 TILE=16 LANES=32 A_DEEP=0 B_DEEP=0
// variants: ELEMENT=f16 RESULT=f16 TILE=8 LANES=8 A_DEEP=1 B_DEEP=0|1
// variants: ELEMENT=f16 RESULT=f32 TILE=8 LANES=8 A_DEEP=0 B_DEEP=0

import cooperative_tile;
import groups;

[shader("compute")] [numthreads(thread_count, 1, 1)]
void grouped_matmul_cooperative(
    uniform Product product, uniform Operand a_layout, uniform Operand b_layout,
    uniform Groups groups, uniform Input<i32> bounds, uniform Ordered<ELEMENT> a,
    uniform Ordered<ELEMENT> b, uniform Input<f32> bias, uniform Output<RESULT> c,
    uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const GroupTile own = find_tile(product, a_layout, b_layout, groups, bounds, group, edge);
  if (!own.exists) return;
  multiply_tile(own.product, own.a_layout, own.b_layout, own.tile, a, b, bias, c, thread);
}
