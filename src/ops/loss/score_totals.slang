import rows;

struct Totals : ISummary {
  static const uint size = 3;
  static float4 merge(float4 a, float4 b) { return a + b; }
}

/// One group sums the scores of `rows.width` targets, onto the earlier totals if it `accumulates`.
[shader("compute")] [numthreads(group_size, 1, 1)]
void total_scores(uniform Rows rows, uniform uint accumulates, uniform Input<f32> scores,
                  uniform Output<f32> totals, uint thread : SV_GroupIndex) {
  float4 sums = 0.0;
  for (uint row = 2 * thread; row < rows.width; row += 2 * group_size) {
    const Pack pair = scores.load(4 * row, 4 * int(rows.width - row));
    sums += pair.low() + pair.high();
  }
  sums = Team(rows, 0, thread).reduce<Totals>(rows, sums);
  if (thread != 0) return;
  if (accumulates != 0) sums += totals.load_quad(0, 4);
  totals.store_quad(0, 4, float4(sums.xyz, sums.x * reciprocal_or_zero(sums.z)));
}
