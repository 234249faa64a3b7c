// The portable product of groups.
// variants: ELEMENT=f32 RESULT=f32
// variants: ELEMENT=bf16 RESULT=bf16|f32
// variants: ELEMENT=f16 RESULT=f16|f32

import groups;
import matmul_tile;

[shader("compute")] [numthreads(group_size, 1, 1)]
void grouped_matmul(
    uniform Product product, uniform Operand a_layout, uniform Operand b_layout,
    uniform Groups groups, uniform Input<i32> bounds, uniform Input<ELEMENT> a,
    uniform Input<ELEMENT> b, uniform Input<f32> bias, uniform Output<RESULT> c,
    uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const GroupTile own = find_tile(product, a_layout, b_layout, groups, bounds, group, edge);
  if (!own.exists) return;
  multiply_tile(own.product, own.a_layout, own.b_layout, own.tile, a, b, bias, c, thread);
}
