// Scores logits without storing a probability. `scores` is as ingot/rows.h describes it.
// targets: spirv wgsl cuda cuda90
// variants: ELEMENT=f32|bf16|f16 ACCESS=0 PACKS=2
// targets: spirv cuda cuda90
// variants: ELEMENT=f32 ACCESS=2 PACKS=4
// variants: ELEMENT=bf16|f16 ACCESS=2 PACKS=8
import stretch;

struct Scoring {
  int ignored;
  float smoothing;
  uint stride;
  uint gradient_stride;
}

/// The exponentials; the logits' mean under the smoothed target; and whether any outranks the
/// target.
struct Score : ISummary {
  static const uint size = 4;
  static float4 merge(float4 a, float4 b) {
    return float4(Exponentials.merge(a, b).xy, a.zw + b.zw);
  }
}

float total_of(Stretch stretch, Held logits) {
  float total = 0.0;
  [ForceUnroll] for (uint pack = 0; pack < pack_count; ++pack) {
    if (stretch.has(pack)) total += stretch.keep(pack, logits.get(pack), 0.0).total();
  }
  return total;
}

/// One row's target, and what follows from it.
struct Target {
  uint id;
  bool is_counted;
  bool is_valid;
  float spread;  ///< The probability that smoothing gives to each id.
  float peak;    ///< What the target has on top of that.

  __init(Team team, Scoring scoring, Input<i32> targets) {
    id = team.width > 0 ? targets.stored(team.row) : scoring.ignored;
    is_counted = int(id) != scoring.ignored;
    is_valid = id < team.width;
    spread = scoring.smoothing / max(team.width, 1);
    peak = 1.0 - scoring.smoothing;
  }

  bool has_earlier_tie(Stretch stretch, Held logits, float chosen) {
    bool result = false;
    [ForceUnroll] for (uint pack = 0; pack < pack_count; ++pack) {
      if (!stretch.has(pack)) continue;
      const Pack values = logits.get(pack);
      if (values.largest() != chosen) continue;
      [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
        if (values[i] == chosen && stretch.column(pack, i) < id) result = true;
      }
    }
    return result;
  }

  void write_gradient(Output<ELEMENT> gradients, uint start, Stretch stretch, Held logits,
                      float log_denominator, float upstream) {
    const float factor = is_valid ? upstream : not_a_number();
    [ForceUnroll] for (uint pack = 0; pack < pack_count; ++pack) {
      if (!stretch.has(pack)) continue;
      Pack result = exp(logits.get(pack) - log_denominator) * factor - spread * factor;
      [branch] if (!is_counted || stretch.may_have(pack, id)) {
        [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
          if (stretch.column(pack, i) == id) result[i] -= peak * factor;
          if (!is_counted) result[i] = 0.0;
        }
      }
      stretch.store(gradients, start, pack, result);
    }
  }
}

/// With `has_gradients`, also writes those of `scale` times each loss.
[shader("compute")] [numthreads(group_size, 1, 1)]
void score_logits(uniform Rows rows, uniform Scoring scoring, uniform uint has_gradients,
                  uniform float scale, uniform Input<ELEMENT> logits, uniform Input<i32> targets,
                  uniform Output<f32> scores, uniform Output<ELEMENT> gradients,
                  uniform Output<f32> partials,
                  uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Team team = Team(rows, group_index(group), thread);
  team.assemble(rows);
  const uint start = team.row * scoring.stride;
  const Target target = Target(team, scoring, targets);

  if (part_count(rows) > 1) prefetch_earlier(rows, team, team.width, logits, start);

  // The gradient may overwrite the target's logit, so all that depends on it goes into the summary.
  Held held;
  float4 summary = Exponentials.none();
  for (uint left = is_at(rows, Stage.finish) ? 0 : stretch_count(rows); left > 0; --left) {
    const Stretch stretch = Stretch(team, left - 1, team.width, logits, start);
    held = Held(logits, start, stretch, minus_infinity());
    [ForceUnroll] for (uint pack = 0; pack < pack_count; ++pack) {
      if (stretch.has(pack)) summary.xy = Exponentials.add(summary.xy, held.get(pack));
    }
    // Only now, so that the reads of the row do not wait for the target's id and then its logit.
    const float chosen = target.is_valid ? logits.at(start + target.id) : 0.0;
    if (left == 1 && team.is_leader) summary.z += target.peak * chosen;
    if (scoring.smoothing > 0.0) summary.z += target.spread * total_of(stretch, held);
    if (summary.x > chosen) summary.w = 1.0;
    if (summary.x == chosen && summary.w == 0.0) {
      if (target.has_earlier_tie(stretch, held, chosen)) summary.w = 1.0;
    }
  }
  summary = team.reduce_parts<Score>(rows, summary, partials);
  if (is_at(rows, Stage.gather)) return;

  const float log_denominator = summary.x + Exponentials.log_sum(summary);
  if (team.is_leader) {
    const float loss =
        target.is_valid ? Exponentials.log_sum(summary) + (summary.x - summary.z) : not_a_number();
    const float correct = target.is_valid && summary.w == 0.0 ? 1.0 : 0.0;
    scores.store_quad(4 * team.row, 4,
                      target.is_counted ? float4(loss, correct, 1.0, log_denominator) : float4(0));
  }
  for (uint number = 0; has_gradients != 0 && number < stretch_count(rows); ++number) {
    const Stretch stretch = Stretch(team, number, team.width, logits, start);
    if (number > 0 || is_at(rows, Stage.finish)) held = Held(logits, start, stretch, 0.0);
    target.write_gradient(gradients, team.row * scoring.gradient_stride, stretch, held,
                          log_denominator, scale);
  }
}

/// Reduces nothing, so a team may be any number of groups.
// groups: 4
[shader("compute")] [numthreads(group_size, 1, 1)]
void score_logits_backward(uniform Rows rows, uniform Scoring scoring, uniform uint upstream_stride,
                           uniform Input<ELEMENT> logits, uniform Input<i32> targets,
                           uniform Input<f32> scores, uniform Input<f32> upstream,
                           uniform Output<ELEMENT> gradients,
                           uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Team team = Team(rows, group_index(group), thread);
  if (team.width == 0) return;
  const uint start = team.row * scoring.stride;
  for (uint number = 0; number < stretch_count(rows); ++number) {
    const Stretch stretch = Stretch(team, number, team.width, logits, start);
    const Held held = Held(logits, start, stretch, 0.0);
    Target(team, scoring, targets)
        .write_gradient(gradients, team.row * scoring.gradient_stride, stretch, held,
                        scores.at(4 * team.row + 3), upstream.at(team.row * upstream_stride));
  }
}
