// What the products for a few f32 rows are told, and how they end.

__exported import overlap;
__exported import rows;
import clamped;

static const uint rows_per_round = 4;

struct Projection {
  uint input_count;
  uint depth;
  uint output_count;
  uint group_count;  ///< For each row of the input.
  uint round_count;
  uint y_stride;
  uint gated_offset;  ///< Unless 0, the weights are gates, and this far on the rows that they gate.
  /// Unless 0, each input has a matrix of its choice, and this many inputs share a row of `x`.
  uint choices_per_row;
  uint clamps;  ///< Whether the gates are those of clamped.slang.
  uint has_norm;
  uint has_bias;
  uint accumulates;
  float epsilon;
  float scale;

  uint outputs_per_round() { return gated_offset != 0 ? rows_per_round / 2 : rows_per_round; }

  /// Rows beyond the last repeat it.
  uint4 weight_rows(uint first_output) {
    const uint4 rows = min(first_output + uint4(0, 1, 2, 3), output_count - 1);
    return gated_offset != 0 ? uint4(rows.xy, rows.xy + gated_offset) : rows;
  }

  /// What one of a team's first members adds to `y`, from the sums of those rows of the matrix that
  /// starts at `first_row`.
  float result(Input<f32> bias, uint first_row, uint first_output, uint member, float4 products) {
    float4 sums = products;
    if (has_bias != 0) {
      const uint4 rows = first_row + weight_rows(first_output);
      [ForceUnroll] for (uint i = 0; i < 4; ++i) sums[i] += bias.at(rows[i]);
    }
    if (clamps != 0) {
      const float2 both = member == 0 ? sums.xz : sums.yw;
      return scale * clamped_gate(both.x) * clamped_up(both.y);
    }
    if (gated_offset != 0) sums.xy *= sums.zw / (1.0 + exp(min(-sums.xy, 80.0)));
    const float2 pair = member < 2 ? sums.xy : sums.zw;
    return scale * (member % 2 == 0 ? pair.x : pair.y);
  }
}

struct Sums<let count : uint> : ISummary {
  static const uint size = count;
  static float4 merge(float4 a, float4 b) { return a + b; }
}
