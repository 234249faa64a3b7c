// variants: ELEMENT=f32|bf16|f16

import functions;
import memory;

enum Function : uint { exponential, sigmoid, softplus }

/// The value and the derivative.
float2 evaluate(Function function, float x) {
  if (function == Function.exponential) return exp(x);
  if (function == Function.sigmoid) return logistic(x) * float2(1.0, logistic(-x));
  return float2(softplus(x), logistic(x));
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
