// Prepares the backward pass of every attention kernel. A row is one head of one query.
// variants: ELEMENT=f32|bf16|f16

import rows;

[shader("compute")] [numthreads(group_size, 1, 1)]
void attention_statistics(uniform Rows rows, uniform Input<ELEMENT> output,
                          uniform Input<ELEMENT> upstream, uniform Input<f32> log_sums,
                          uniform Output<f32> statistics,
                          uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Team team = Team(rows, group_index(group), thread);
  float total = 0.0;
  for (uint column = team.first_column(); column < team.width; column += team.column_step()) {
    total += (team.load(output, column) * team.load(upstream, column)).total();
  }
  total = team.sum(rows, total);
  if (team.is_leader) {
    statistics.set(2 * team.row, log_sums.at(team.row));
    statistics.set(2 * team.row + 1, total);
  }
}
