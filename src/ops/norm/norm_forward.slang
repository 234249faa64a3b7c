// targets: spirv wgsl cuda cuda90
// variants: ELEMENT=f32|bf16|f16 ACCESS=0 PACKS=4
// targets: spirv cuda cuda90
// variants: ELEMENT=f32|bf16|f16 ACCESS=1 PACKS=4
import heads;
import overlap;

struct NormStrides {
  uint x;
  uint residual;
  uint y;
  uint sum;
}

/// A count, a mean, and the sum of squared distances from it. They join as Chan, Golub and LeVeque
/// show, so one reduction gives a variance that loses nothing to a large mean.
struct Moments : ISummary {
  static const uint size = 3;

  static float4 merge(float4 a, float4 b) {
    const float share = b.x / max(a.x + b.x, 1.0);
    const float distance = b.y - a.y;
    return float4(a.x + b.x, a.y + distance * share, a.z + b.z + distance * distance * a.x * share,
                  0.0);
  }

  static float4 of(Held held, Stretch stretch, bool centered) {
    float4 result = 0.0;
    [ForceUnroll] for (uint pack = 0; pack < PACKS; ++pack) {
      if (!stretch.has(pack)) continue;
      result.xy += float2(stretch.keep(pack, Pack(1.0), 0.0).total(), held.get(pack).total());
    }
    result.y = centered ? result.y / max(result.x, 1.0) : 0.0;
    [ForceUnroll] for (uint pack = 0; pack < PACKS; ++pack) {
      if (!stretch.has(pack)) continue;
      const Pack distances = stretch.keep(pack, held.get(pack) - result.y, 0.0);
      result.z += (distances * distances).total();
    }
    return result;
  }
}

/// Rounds the sum as it will be stored, since that is what the backward pass sees.
Held hold_sum(Input<ELEMENT> x, Input<ELEMENT> residual, uint2 starts, bool has_residual,
              Stretch stretch) {
  Held held = Held(x, starts.x, stretch, 0.0);
  if (!has_residual) return held;
  const Held other = Held(residual, starts.y, stretch, 0.0);
  [ForceUnroll] for (uint pack = 0; pack < PACKS; ++pack) {
    Pack sum = held.get(pack) + other.get(pack);
    if (ACCESS == 0) {
      [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
        sum[i] = ELEMENT.widen(ELEMENT.narrow(sum[i]));
      }
    }
    held.set(pack, sum);
  }
  return held;
}

// groups: 4
[shader("compute")] [numthreads(group_size, 1, 1)]
void norm_forward(uniform Rows rows, uniform Heads heads, uniform NormStrides strides,
                  uniform uint has_residual, uniform uint has_bias, uniform uint has_statistics,
                  uniform float epsilon, uniform Input<ELEMENT> x, uniform Input<ELEMENT> residual,
                  uniform Input<f32> weight, uniform Input<f32> bias, uniform Output<ELEMENT> y,
                  uniform Output<ELEMENT> sum, uniform Output<f32> statistics,
                  uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  let_next_start();
  wait_for_earlier();
  const Team team = Team(rows, group_index(group), thread);
  const HeadPlace place = heads.place_of(team);
  const uint2 starts = uint2(place.start(strides.x), place.start(strides.residual));

  Held held;
  float4 moments = 0.0;
  for (uint left = stretch_count(rows); left > 0; --left) {
    const Stretch stretch = Stretch(team, left - 1, team.width, x, starts.x);
    held = hold_sum(x, residual, starts, has_residual != 0, stretch);
    moments = Moments.merge(moments, Moments.of(held, stretch, heads.centered != 0));
  }
  moments = team.reduce<Moments>(rows, moments);
  const float scale = rsqrt(moments.z / rows.width + epsilon);

  for (uint number = 0; number < stretch_count(rows); ++number) {
    const Stretch stretch = Stretch(team, number, team.width, x, starts.x);
    if (number > 0) held = hold_sum(x, residual, starts, has_residual != 0, stretch);
    [ForceUnroll] for (uint pack = 0; pack < PACKS; ++pack) {
      if (!stretch.has(pack)) continue;
      const Pack weights = stretch.load_weights(weight, pack);
      Pack biases = Pack(-0.0);
      if (has_bias != 0) biases = stretch.load_weights(bias, pack);
      const Pack unit = (held.get(pack) - moments.y) * scale;
      stretch.store(y, place.start(strides.y), pack, unit * weights + biases);
      if (has_residual != 0) stretch.store(sum, place.start(strides.sum), pack, held.get(pack));
    }
  }
  if (team.is_leader && has_statistics != 0) {
    statistics.set(2 * team.row, moments.y);
    statistics.set(2 * team.row + 1, scale);
  }
}
