// Applies the penalties, biases and masks, and finds each chunk's largest logit, so that draw_tokens.slang
// can pass over most chunks. A team takes a chunk.
// variants: ELEMENT=f32|bf16|f16

import draws;
import rows;

[shader("compute")] [numthreads(group_size, 1, 1)]
void adjust_logits(uniform Vocabulary vocabulary, uniform Rows teams, uniform uint stride,
                   uniform Input<ELEMENT> logits, uniform Input<i32> draws,
                   uniform Input<i32> counts, uniform Input<i32> masks,
                   uniform Output<f32> adjusted, uniform Output<f32> maxima,
                   uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Team team = Team(teams, group_index(group), thread);
  const uint row = min(team.row / vocabulary.chunk_count, vocabulary.row_count - 1);
  const uint first = team.row % vocabulary.chunk_count * chunk_length + team.first_column();
  const Draw draw = Draw(draws, row);
  const bool is_wanted = draw.is_wanted && team.width > 0;
  const int remaining = is_wanted ? int(vocabulary.size - first) : 0;

  Pack values = logits.load(row * stride + first, remaining);
  uint allowed = (1u << clamp(remaining, 0, int(pack_size))) - 1;
  if (draw.is_masked && remaining > 0) {
    const uint word = draw.sequence * divide_up(vocabulary.size, 32) + first / 32;
    allowed &= uint(masks.stored(word)) >> first % 32;
  }
  [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
    const bool is_allowed = (allowed >> i & 1) != 0;
    const bool is_usable = is_finite(values[i]) || is_minus_infinity(values[i]);
    if (draw.is_penalised && is_allowed) {
      const uint word = counts.stored(draw.sequence * vocabulary.size + first + i);
      const uint count = word & ((1u << count_bits) - 1);
      const float penalty = count != 0 ? draw.repetition_penalty : 1.0;
      values[i] = (values[i] > 0.0 ? values[i] / penalty : values[i] * penalty) -
                  (count > 1 ? draw.presence_penalty + count / 2 * draw.frequency_penalty : 0.0) +
                  float(int(word) >> count_bits) / float(bias_steps);
    }
    values[i] = !is_allowed ? lowest_float : is_usable ? max(values[i], lowest_float) : not_finite;
  }
  const float maximum = team.maximum(teams, values.largest());
  if (!is_wanted) return;
  const uint index = team.row * chunk_length + team.first_column();
  adjusted.set_words(index, asuint(values.low()));
  adjusted.set_words(index + 4, asuint(values.high()));
  if (team.member == 0) maxima.set(team.row, maximum);
}
