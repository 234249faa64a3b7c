// targets: spirv wgsl cuda cuda90
// variants: ELEMENT=f32|bf16|f16 ACCESS=0 PACKS=2
// targets: spirv cuda cuda90
// variants: ELEMENT=f32 ACCESS=2 PACKS=4
// variants: ELEMENT=bf16|f16 ACCESS=2 PACKS=8
import stretch;

/// As in softmax.h.
enum MaskKind : uint { none, additive, boolean }

/// The mask has four dimensions, of which the first three count the rows.
struct Masking {
  float scale;
  uint query_count;  ///< Of a causal mask, else 0.
  uint first_row;    ///< Of this launch, within the whole op.
  uint kind;
  uint middle_count;
  uint inner_count;
  uint outer_stride;
  uint middle_stride;
  uint inner_stride;
  uint column_stride;
  uint first_index;  ///< Where this launch's binding starts in the whole mask.

  uint visible(Team team) {
    if (query_count == 0) return team.width;
    return team.width - min(query_count - 1 - (first_row + team.row) % query_count, team.width);
  }

  uint start(Team team) {
    const uint row = first_row + team.row;
    return row / inner_count / middle_count * outer_stride +
           row / inner_count % middle_count * middle_stride +
           row % inner_count * inner_stride - first_index;
  }

  /// What is left to apply to the values that `hold` gives.
  float remaining_scale() { return MaskKind(kind) == MaskKind.none ? scale : 1.0; }

  Held hold(Input<ELEMENT> x, uint x_start, Stretch stretch, Team team, Input<ELEMENT> addends,
            Input<u8> flags) {
    Held held = Held(x, x_start, stretch, minus_infinity());
#if ACCESS == 0
    if (MaskKind(kind) == MaskKind.none || stretch.end == 0) return held;
    [ForceUnroll] for (uint pack = 0; pack < PACKS; ++pack) {
      Pack values = held.get(pack) * scale;
#ifdef TARGET_WGSL
      [loop]  // Unrolled, this takes SwiftShader minutes to compile.
#else
      [ForceUnroll]
#endif
      for (uint i = 0; i < pack_size; ++i) {
        const uint index =
            start(team) + min(stretch.column(pack, i), stretch.end - 1) * column_stride;
        float addend = minus_infinity();
        if (MaskKind(kind) == MaskKind.additive) {
          addend = addends.at(index);
        } else if (flags.byte(index) != 0) {
          addend = 0.0;
        }
        values[i] = is_minus_infinity(addend) || !stretch.has(pack, i) ? minus_infinity()
            : values[i] + addend;
      }
      held.set(pack, values);
    }
#endif
    return held;
  }
}

// Both kernels reduce from the last stretch to the first, which is whole and then still held, and
// find the others in the cache.

[shader("compute")] [numthreads(group_size, 1, 1)]
void softmax(uniform Rows rows, uniform uint logarithmic, uniform uint x_stride,
             uniform uint y_stride, uniform Masking masking, uniform Input<ELEMENT> x,
             uniform Input<ELEMENT> addends, uniform Input<u8> flags, uniform Output<ELEMENT> y,
             uniform Output<f32> partials, uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Team team = Team(rows, group_index(group), thread);
  team.assemble(rows);
  const uint x_start = team.row * x_stride;
  const uint y_start = team.row * y_stride;
  const uint visible = masking.visible(team);
  const float scale = masking.remaining_scale();

  if (stretch_count(rows) <= 4) prefetch_earlier(rows, team, visible, x, x_start);
  Held held;
  float4 summary = Exponentials.none();
  for (uint left = is_at(rows, Stage.finish) ? 0 : stretch_count(rows); left > 0; --left) {
    const Stretch stretch = Stretch(team, left - 1, visible, x, x_start);
    held = masking.hold(x, x_start, stretch, team, addends, flags);
    [ForceUnroll] for (uint pack = 0; pack < pack_count; ++pack) {
      if (stretch.has(pack)) summary.xy = Exponentials.add(summary.xy, held.get(pack) * scale);
    }
  }
  summary = team.reduce_parts<Exponentials>(rows, summary, partials);
  if (is_at(rows, Stage.gather)) return;

  const float finish =
      logarithmic != 0 ? Exponentials.log_sum(summary) : reciprocal_or_zero(summary.y);
  for (uint number = 0; number < stretch_count(rows); ++number) {
    const Stretch stretch = Stretch(team, number, visible, x, x_start);
    if (number > 0 || is_at(rows, Stage.finish)) {
      held = masking.hold(x, x_start, stretch, team, addends, flags);
    }
    [ForceUnroll] for (uint pack = 0; pack < pack_count; ++pack) {
      if (!stretch.has(pack)) continue;
      const Pack shifted = held.get(pack) * scale - summary.x;
      stretch.store(y, y_start, pack, logarithmic != 0 ? shifted - finish : exp(shifted) * finish);
    }
  }
  for (uint column = visible + team.member; column < team.width; column += team.size) {
    y.set(y_start + column, logarithmic != 0 ? minus_infinity() : 0.0);
  }
}

/// The upstream gradients of the outputs that were not masked; the others may be anything.
Pack unmasked(Pack dy, Pack y, float masked) {
  Pack result;
  [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
    result[i] = asuint(y[i]) == asuint(masked) ? 0.0 : dy[i];
  }
  return result;
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void softmax_backward(uniform Rows rows, uniform uint logarithmic, uniform float scale,
                      uniform uint y_stride, uniform uint dy_stride, uniform uint dx_stride,
                      uniform Input<ELEMENT> y, uniform Input<ELEMENT> dy,
                      uniform Output<ELEMENT> dx, uniform Output<f32> partials,
                      uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Team team = Team(rows, group_index(group), thread);
  team.assemble(rows);
  const uint y_start = team.row * y_stride;
  const float masked = logarithmic != 0 ? minus_infinity() : 0.0;

  Held outputs;
  Held upstream;
  float total = 0.0;
  for (uint left = is_at(rows, Stage.finish) ? 0 : stretch_count(rows); left > 0; --left) {
    const Stretch stretch = Stretch(team, left - 1, team.width, y, y_start);
    outputs = Held(y, y_start, stretch, masked);
    upstream = Held(dy, team.row * dy_stride, stretch, 0.0);
    [ForceUnroll] for (uint pack = 0; pack < pack_count; ++pack) {
      if (!stretch.has(pack)) continue;
      const Pack terms = unmasked(upstream.get(pack), outputs.get(pack), masked);
      total += logarithmic != 0 ? terms.total() : (terms * outputs.get(pack)).total();
    }
  }
  total = team.reduce_parts<Scalar<Sum>>(rows, total, partials).x;
  if (is_at(rows, Stage.gather)) return;

  for (uint number = 0; number < stretch_count(rows); ++number) {
    const Stretch stretch = Stretch(team, number, team.width, y, y_start);
    if (number > 0 || is_at(rows, Stage.finish)) {
      outputs = Held(y, y_start, stretch, masked);
      upstream = Held(dy, team.row * dy_stride, stretch, 0.0);
    }
    [ForceUnroll] for (uint pack = 0; pack < pack_count; ++pack) {
      if (!stretch.has(pack)) continue;
      const Pack values = outputs.get(pack);
      const Pack terms = unmasked(upstream.get(pack), values, masked);
      const Pack result = logarithmic != 0 ? terms - exp(values) * total : values * (terms - total);
      stretch.store(dx, team.row * dx_stride, pack, result * scale);
    }
  }
}
