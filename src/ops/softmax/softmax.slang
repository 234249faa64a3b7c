// variants: ELEMENT=f32|bf16|f16

import rows;

[shader("compute")] [numthreads(group_size, 1, 1)]
void softmax(uniform Rows rows, uniform uint logarithmic, uniform Input<ELEMENT> x,
             uniform Output<ELEMENT> y, uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Team team = Team(rows, group, thread);
  Exponentials own = {};
  for (uint column = team.first_column(); column < team.width; column += team.column_step()) {
    own.add(team.load(x, column).keep_first(team.remaining(column), minus_infinity()));
  }
  const Exponentials row = own.across(team);

  for (uint column = team.first_column(); column < team.width; column += team.column_step()) {
    const Pack shifted = team.load(x, column) - row.maximum;
    if (logarithmic != 0) {
      team.store(y, column, shifted - row.log_sum());
    } else {
      team.store(y, column, exp(shifted) * reciprocal_or_zero(row.sum));
    }
  }
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void softmax_backward(uniform Rows rows, uniform uint logarithmic, uniform Input<ELEMENT> y,
                      uniform Input<ELEMENT> dy, uniform Output<ELEMENT> dx,
                      uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Team team = Team(rows, group, thread);
  float total = 0.0;
  float largest = lowest_float;
  for (uint column = team.first_column(); column < team.width; column += team.column_step()) {
    const Pack outputs = team.load(y, column);
    total += (team.load(dy, column) * (logarithmic != 0 ? Pack(1.0) : outputs)).total();
    largest = max(largest, outputs.keep_first(team.remaining(column), lowest_float).largest());
  }
  total = team.sum(total);
  // Softmax's own zeros silence a wholly masked row, but their logarithms do not.
  const float unmasked = logarithmic != 0 && team.maximum(largest) <= lowest_float ? 0.0 : 1.0;

  for (uint column = team.first_column(); column < team.width; column += team.column_step()) {
    const Pack outputs = team.load(y, column);
    const Pack upstream = team.load(dy, column);
    team.store(dx, column, logarithmic != 0 ? (upstream - exp(outputs) * total) * unmasked
                                            : outputs * (upstream - total));
  }
}
