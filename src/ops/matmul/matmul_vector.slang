// The product for decoding, where a has a few rows: a team takes one row of b, and streams it once.
// Both operands are contiguous in depth.
// specializes: matmul
// variants: ELEMENT=f32 RESULT=f32
// variants: ELEMENT=bf16 RESULT=bf16|f32
// variants: ELEMENT=f16 RESULT=f16|f32

import product;
import rows;

static const uint team_size = 32;

[shader("compute")] [numthreads(group_size, 1, 1)]
void matmul_vector(uniform Product product, uniform Operand a_layout, uniform Operand b_layout,
                   uniform Input<ELEMENT> a, uniform Input<ELEMENT> b, uniform Input<f32> bias,
                   uniform Output<RESULT> c,
                   uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Rows results = {product.batch_count * product.n * product.m, product.k, team_size, 0};
  const Team team = Team(results, group_index(group), thread);
  // Teams that share a row of b are neighbours, and find it in the cache.
  const uint3 at = uint3(team.row / product.m / product.n, team.row % product.m,
                         team.row / product.m % product.n);
  const uint a_row = at.x * a_layout.batch_stride + at.y * a_layout.outer_stride;
  const uint b_row = at.x * b_layout.batch_stride + at.z * b_layout.outer_stride;

  Pack sums = Pack(0.0);
  for (uint depth = team.first_column(); depth < team.width; depth += team.column_step()) {
    const int remaining = team.remaining(depth);
    sums = sums + a.load(a_row + depth, remaining) * b.load(b_row + depth, remaining);
  }
  const float total = team.sum(results, sums.total());
  if (team.is_leader) product.finish_one(c, bias, at, total);
}
