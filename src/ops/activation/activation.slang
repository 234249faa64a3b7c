// variants: ELEMENT=f32|bf16|f16

import columns;

enum Curve : uint { gelu, gelu_tanh, silu, leaky_relu }

// Each curve is x times a gate. These give the gate and its derivative.

/// Through exp, bounded, because a shader's tanh can overflow.
float2 sigmoid(float x) {
  const float value = 1.0 / (1.0 + exp(min(-x, 80.0)));
  return float2(value, value * (1.0 - value));
}

/// The normal distribution function, by Abramowitz and Stegun's 26.2.17: within 7.5e-8.
float2 normal_gate(float x) {
  const float density = 0.39894228 * exp(-0.5 * x * x);
  const float t = 1.0 / (1.0 + 0.2316419 * abs(x));
  const float tail = density * t *
      (0.31938153 + t * (-0.35656378 + t * (1.78147794 + t * (-1.82125598 + t * 1.33027443))));
  return float2(x < 0.0 ? tail : 1.0 - tail, density);
}

float2 tanh_gate(float x) {
  const float linear = 1.59576912;
  const float cubic = 0.07135482;
  const float2 gate = sigmoid(x * (linear + cubic * x * x));
  return float2(gate.x, gate.y * (linear + 3.0 * cubic * x * x));
}

float2 gate_of(Curve curve, float slope, float x) {
  if (curve == Curve.gelu) return normal_gate(x);
  if (curve == Curve.gelu_tanh) return tanh_gate(x);
  if (curve == Curve.silu) return sigmoid(x);
  return float2(x > 0.0 ? 1.0 : slope, 0.0);
}

[ForceInline] Pack evaluate(Curve curve, float slope, Pack x, bool derivative) {
  Pack result;
  [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
    const float2 gate = gate_of(curve, slope, x[i]);
    result[i] = derivative ? gate.x + x[i] * gate.y : x[i] * gate.x;
  }
  return result;
}

/// Chooses once for the pack, so that each branch is compiled for a constant curve.
[ForceInline] Pack choose_and_evaluate(Curve curve, float slope, Pack x, bool derivative) {
  if (curve == Curve.gelu) return evaluate(Curve.gelu, slope, x, derivative);
  if (curve == Curve.gelu_tanh) return evaluate(Curve.gelu_tanh, slope, x, derivative);
  if (curve == Curve.silu) return evaluate(Curve.silu, slope, x, derivative);
  return evaluate(Curve.leaky_relu, slope, x, derivative);
}

/// With `has_dy`, writes the gradient of `x` instead of the activation.
[shader("compute")] [numthreads(group_size, 1, 1)]
void activation(uniform uint count, uniform uint curve, uniform float slope, uniform uint has_dy,
                uniform Input<ELEMENT> x, uniform Input<ELEMENT> dy, uniform Output<ELEMENT> result,
                uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint index = thread_index(group, thread) * pack_size;
  const int remaining = int(count - index);
  const Pack values = x.load(index, remaining);
  if (has_dy != 0) {
    const Pack upstream = dy.load(index, remaining);
    result.store(index, remaining,
                 upstream * choose_and_evaluate(Curve(curve), slope, values, true));
  } else {
    result.store(index, remaining, choose_and_evaluate(Curve(curve), slope, values, false));
  }
}

/// The gradient of a matrix `x`, and its column sums over each chunk of rows, for a bias before it.
[shader("compute")] [numthreads(group_size, 1, 1)]
void biased_activation_gradient(uniform uint row_count, uniform uint width,
                                uniform uint chunk_length, uniform uint curve, uniform float slope,
                                uniform Input<ELEMENT> x, uniform Input<ELEMENT> dy,
                                uniform Output<ELEMENT> dx, uniform Output<f32> sums,
                                uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint strip_count = divide_up(width, group_columns);
  const uint first_column = group_index(group) % strip_count * group_columns;
  const uint chunk = group_index(group) / strip_count;
  if (chunk * chunk_length >= row_count) return;

  const uint column = first_column + column_in_group(thread);
  const int remaining = int(width - column);
  const uint end = min(row_count, (chunk + 1) * chunk_length);
  Pack totals = Pack(0.0);
  for (uint row = chunk * chunk_length + first_row(thread); row < end; row += row_lanes) {
    const uint index = row * width + column;
    Pack values;
    Pack upstream;
    if (remaining >= int(pack_size) && x.is_aligned(index) && dy.is_aligned(index)) {
      values = load_aligned(x, index);
      upstream = load_aligned(dy, index);
    } else {
      values = x.load(index, remaining);
      upstream = dy.load(index, remaining);
    }
    const Pack gradient = upstream * choose_and_evaluate(Curve(curve), slope, values, true);
    dx.store(index, remaining, gradient);
    totals = totals + gradient;
  }
  const float total = reduce_columns_of_group<Sum>(totals, thread);
  if (thread < group_columns && first_column + thread < width) {
    sums.set(chunk * width + first_column + thread, total);
  }
}
