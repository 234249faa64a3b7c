// targets: spirv wgsl cuda cuda90
// variants: ELEMENT=f32|bf16|f16

import functions;
import memory;
import overlap;

enum Function : uint { exponential, sigmoid, softplus, tangent, clamped_gate, clamped_up }

/// A clamped SwiGLU is `clamped_gate` times `clamped_up`, each of an input within this.
static const uint clamp_limit = 7;
/// With this, x times the sigmoid comes close to GELU.
static const float gate_steepness = 1.702;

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
  const float limit = float(clamp_limit);
  if (function == Function.clamped_up) return float2(clamp(x, -limit, limit) + 1.0, abs(x) <= limit ? 1.0 : 0.0);
  const float gate = logistic(gate_steepness * min(x, limit));
  return gate * float2(min(x, limit), x <= limit ? 1.0 + gate_steepness * x * (1.0 - gate) : 0.0);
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

/// Adds to each row of `x` the row of `biases` that it picks. If it `gates`, it does the same for
/// `up`, and writes the clamped SwiGLU of the two sums. A thread takes one pack.
[shader("compute")] [numthreads(group_size, 1, 1)]
void add_picked_biases(uniform uint row_count, uniform uint width, uniform uint gates,
                       uniform Input<i32> picks, uniform Input<ELEMENT> x, uniform Input<f32> biases,
                       uniform Input<ELEMENT> up, uniform Input<f32> up_biases,
                       uniform Output<ELEMENT> y,
                       uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  let_next_start();
  wait_for_earlier();
  const uint pack_count = divide_up(width, pack_size);
  const uint row = thread_index(group, thread) / pack_count;
  const uint column = thread_index(group, thread) % pack_count * pack_size;
  if (row >= row_count) return;
  const int remaining = int(width - column);
  const uint own = row * width + column;
  const uint picked = uint(picks.stored(row)) * width + column;
  Pack values = x.load(own, remaining) + biases.load(picked, remaining);
  if (gates != 0) {
    const Pack ups = up.load(own, remaining) + up_biases.load(picked, remaining);
    [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
      values[i] = evaluate(Function.clamped_gate, values[i]).x * evaluate(Function.clamped_up, ups[i]).x;
    }
  }
  y.store(own, remaining, values);
}
