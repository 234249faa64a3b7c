// Functions of one value that stay finite and exact at both ends.

float logistic(float x) { return 1.0 / (1.0 + exp(min(-x, 80.0))); }

/// log(1 + exp(x)). A shader's logarithm is too coarse near 1, so this sums the series of
/// 2 atanh(t), where t is at most a third.
float softplus(float x) {
  const float small = exp(-abs(x));
  const float t = small / (2.0 + small);
  float series = 0.0;
  [ForceUnroll] for (int term = 13; term >= 1; term -= 2) series = series * t * t + 1.0 / term;
  return max(x, 0.0) + 2.0 * t * series;
}
