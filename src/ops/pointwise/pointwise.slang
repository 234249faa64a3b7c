// variants: ELEMENT=f32|bf16|f16

import functions;
import memory;

enum Function : uint { exponential, sigmoid, softplus, tangent, inverse_root, logarithm, root, sine, cosine, magnitude, signum, whole_below, nearest_whole }

/// The hyperbolic one. Its series keeps the digits of small values, which the quotient would lose.
float tangent(float x) {
  const float square = x * x;
  if (square < 0.01) return x * (1.0 + square * (square * (2.0 / 15.0) - 1.0 / 3.0));
  return 2.0 * logistic(2.0 * x) - 1.0;
}

/// sin(x + shift * pi). A shader's own may have only three digits.
float wave(float x, float shift) {
  const float half_turns = round(x * 0.318309886 + shift);
  const float taken = half_turns - shift;
  const float rest = fma(taken, 8.74227766e-8, fma(taken, -3.14159274, x));
  float series = 1.0;
  [ForceUnroll] for (int term = 13; term > 1; term -= 2) {
    series = 1.0 - series * rest * rest * (1.0 / (term * (term - 1)));
  }
  return frac(half_turns * 0.5) == 0.0 ? series * rest : -series * rest;
}

/// Shaders leave the results for 0 and below undefined.
float2 of_positive(Function function, float x) {
  if (x < 0.0 || is_nan(x)) return float2(not_a_number(), function == Function.root ? not_a_number() : 1.0 / x);
  if (x == 0.0) return float2(function == Function.root ? 0.0 : minus_infinity(), -minus_infinity());
  return function == Function.root ? float2(sqrt(x), 0.5 / sqrt(x)) : float2(log(x), 1.0 / x);
}

/// The value and the derivative.
float2 evaluate(Function function, float x) {
  if (function == Function.exponential) return exp(x);
  if (function == Function.sigmoid) return logistic(x) * float2(1.0, logistic(-x));
  if (function == Function.softplus) return float2(softplus(x), logistic(x));
  if (function == Function.tangent) return float2(tangent(x), 4.0 * logistic(2.0 * x) * logistic(-2.0 * x));
  if (function == Function.inverse_root) return float2(1.0, -0.5 / x) / sqrt(x);
  if (function == Function.sine) return float2(wave(x, 0.0), wave(x, 0.5));
  if (function == Function.cosine) return float2(wave(x, 0.5), -wave(x, 0.0));
  const float side = x > 0.0 ? 1.0 : x < 0.0 ? -1.0 : 0.0;
  if (function == Function.magnitude) return float2(abs(x), side);
  if (function == Function.signum) return float2(side, 0.0);
  if (function == Function.whole_below) return float2(floor(x), 0.0);
  if (function != Function.nearest_whole) return of_positive(function, x);
  const float rest = x - floor(x);
  const bool rises = rest > 0.5 || (rest == 0.5 && frac(floor(x) * 0.5) != 0.0);
  return float2(floor(x) + (rises ? 1.0 : 0.0), 0.0);
}

/// With `has_dy`, writes the gradient of `x` instead of the function.
[shader("compute")] [numthreads(group_size, 1, 1)]
void apply_function(uniform uint count, uniform uint function, uniform uint has_dy,
                    uniform Input<ELEMENT> x, uniform Input<ELEMENT> dy,
                    uniform Output<ELEMENT> result,
                    uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint index = thread_index(group, thread) * pack_size;
  const int remaining = int(count - index);
  const Pack upstream = dy.load(index, has_dy != 0 ? remaining : 0);
  Pack values = x.load(index, remaining);
  [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
    const float2 both = evaluate(Function(function), values[i]);
    values[i] = has_dy != 0 ? upstream[i] * both.y : both.x;
  }
  result.store(index, remaining, values);
}
