// variants: ELEMENT=f32|bf16|f16

import functions;
import memory;

enum Function : uint { exponential, sigmoid, softplus, tangent, inverse_root }

/// The hyperbolic one. Its series keeps the digits of small values, which the quotient would lose.
float tangent(float x) {
  const float square = x * x;
  if (square < 0.01) return x * (1.0 + square * (square * (2.0 / 15.0) - 1.0 / 3.0));
  return 2.0 * logistic(2.0 * x) - 1.0;
}

/// The value and the derivative.
float2 evaluate(Function function, float x) {
  if (function == Function.exponential) return exp(x);
  if (function == Function.sigmoid) return logistic(x) * float2(1.0, logistic(-x));
  if (function == Function.softplus) return float2(softplus(x), logistic(x));
  if (function == Function.tangent) return float2(tangent(x), 4.0 * logistic(2.0 * x) * logistic(-2.0 * x));
  return float2(1.0, -0.5 / x) / sqrt(x);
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
