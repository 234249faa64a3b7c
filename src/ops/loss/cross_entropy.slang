// Scores logits without storing a probability. `scores` has four floats a row: the loss, whether the
// target ranks first, whether it is counted, and the logarithm of the softmax's denominator.
// variants: ELEMENT=f32|bf16|f16

import rows;

[shader("compute")] [numthreads(group_size, 1, 1)]
void score_logits(uniform Rows rows, uniform uint stride, uniform int ignored,
                  uniform Input<ELEMENT> logits, uniform Input<i32> targets,
                  uniform Output<f32> scores, uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Team team = Team(rows, group, thread);
  const int target = team.width > 0 ? targets.stored(team.row) : ignored;
  const bool in_range = uint(target) < rows.width && team.width > 0;
  const float chosen = in_range ? logits.at(team.row * stride + target) : 0.0;

  Exponentials own = {};
  float earlier_ties = 0.0;
  for (uint column = team.first_column(); column < team.width; column += team.column_step()) {
    const int remaining = team.remaining(column);
    const Pack pack = logits.load(team.row * stride + column, remaining).keep_first(remaining, minus_infinity());
    own.add(pack);
    if (pack.keep_first(target - int(column), lowest_float).largest() >= chosen) earlier_ties = 1.0;
  }
  const Exponentials row = own.across(team);
  earlier_ties = team.sum(earlier_ties);

  if (!team.is_leader) return;
  float loss = in_range ? row.log_sum() - (chosen - row.maximum) : not_a_number();
  if (target == ignored) loss = 0.0;
  const bool correct = in_range && chosen >= row.maximum && earlier_ties == 0.0;
  scores.store_quad(4 * team.row, 4, float4(loss, correct ? 1.0 : 0.0, target == ignored ? 0.0 : 1.0,
                                            row.maximum + row.log_sum()));
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void score_logits_backward(uniform Rows rows, uniform uint stride, uniform uint gradient_stride,
                           uniform int ignored, uniform Input<ELEMENT> logits,
                           uniform Input<i32> targets, uniform Input<f32> scores,
                           uniform Input<f32> loss_gradients, uniform Output<ELEMENT> gradients,
                           uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Team team = Team(rows, group, thread);
  if (team.width == 0) return;
  const int target = targets.stored(team.row);
  const float log_denominator = scores.at(4 * team.row + 3);
  const float upstream = uint(target) < rows.width ? loss_gradients.at(team.row) : not_a_number();

  for (uint column = team.first_column(); column < team.width; column += team.column_step()) {
    const int remaining = team.remaining(column);
    Pack result = Pack(0.0);
    if (target != ignored) {
      result = exp(logits.load(team.row * stride + column, remaining) - log_denominator);
      [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
        result[i] = (result[i] - (column + i == target ? 1.0 : 0.0)) * upstream;
      }
    }
    gradients.store(team.row * gradient_stride + column, remaining, result);
  }
}
