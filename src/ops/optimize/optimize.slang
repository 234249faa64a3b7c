import memory;

// The f32 entries of `control`. Checkpoints store them in this order.
static const uint learning_rate = 0;
static const uint loss_scale = 1;
static const uint gradient_norm = 2;
static const uint gradient_factor = 3;
static const uint mean_correction = 4;
static const uint variance_correction = 5;
static const uint steps_at_this_scale = 6;

/// Decides a step from the gradients' sum of squares. A factor of 0 skips it.
[shader("compute")] [numthreads(1, 1, 1)]
void prepare_step(uniform float max_norm, uniform float mean_rate, uniform float variance_rate,
                  uniform float growth_interval, uniform Input<f32> sum_of_squares,
                  uniform Output<f32> control) {
  const float scale = control.at(loss_scale);
  const float norm = sqrt(sum_of_squares.at(0)) / scale;
  const bool usable = is_finite(sum_of_squares.at(0));
  const float clip = max_norm > 0.0 ? min(max_norm / (norm + 1e-6), 1.0) : 1.0;
  control.set(gradient_norm, usable ? norm : sum_of_squares.at(0));
  control.set(gradient_factor, usable ? clip / scale : 0.0);
  if (usable) {
    // 1 - beta^t by its recurrence, which unlike a power keeps its precision near 0.
    control.set(mean_correction, lerp(control.at(mean_correction), 1.0, mean_rate));
    control.set(variance_correction, lerp(control.at(variance_correction), 1.0, variance_rate));
  }
  if (growth_interval > 0.0) {
    const float steps = control.at(steps_at_this_scale) + 1.0;
    const bool grows = steps >= growth_interval;
    control.set(loss_scale, usable ? (grows ? 2.0 * scale : scale) : max(0.5 * scale, 1.0));
    control.set(steps_at_this_scale, usable && !grows ? steps : 0.0);
  }
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void adamw_update(uniform uint count, uniform float mean_rate, uniform float variance_rate,
                  uniform float epsilon, uniform float decay, uniform Input<f32> control,
                  uniform Input<f32> gradients, uniform Output<f32> means,
                  uniform Output<f32> variances, uniform Output<f32> weights,
                  uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  if (control.at(gradient_factor) == 0.0) return;
  const uint index = thread_index(group, thread) * 4;
  const int remaining = int(count - index);
  const float rate = control.at(learning_rate);

  const float4 gradient = gradients.load_quad(index, remaining) * control.at(gradient_factor);
  const float4 mean = lerp(means.load_quad(index, remaining), gradient, mean_rate);
  const float4 variance =
      lerp(variances.load_quad(index, remaining), gradient * gradient, variance_rate);
  const float4 direction = mean / control.at(mean_correction) /
                           (sqrt(variance / control.at(variance_correction)) + epsilon);
  const float4 weight = weights.load_quad(index, remaining);
  means.store_quad(index, remaining, mean);
  variances.store_quad(index, remaining, variance);
  weights.store_quad(index, remaining, weight - rate * (decay * weight + direction));
}

/// `velocities` is absent without momentum.
[shader("compute")] [numthreads(group_size, 1, 1)]
void sgd_update(uniform uint count, uniform float momentum, uniform float decay,
                uniform Input<f32> control, uniform Input<f32> gradients,
                uniform Output<f32> velocities, uniform Output<f32> weights,
                uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  if (control.at(gradient_factor) == 0.0) return;
  const uint index = thread_index(group, thread) * 4;
  const int remaining = int(count - index);

  const float4 weight = weights.load_quad(index, remaining);
  float4 direction =
      gradients.load_quad(index, remaining) * control.at(gradient_factor) + decay * weight;
  if (momentum != 0.0) {
    direction += momentum * velocities.load_quad(index, remaining);
    velocities.store_quad(index, remaining, direction);
  }
  weights.store_quad(index, remaining, weight - control.at(learning_rate) * direction);
}
