import memory;
import step_control;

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
