#include <cmath>

#include "kernels/optimize.h"
#include "ops/optimize/optimize.h"
#include "ops/shared/host_memory.h"

namespace ingot::kernels {

using enum optimize::Control;

void run_on_host(const PrepareStep& arguments, ThreadPool& /*threads*/) {
  auto* control = elements<float>(arguments.control);
  const float scale = control[loss_scale];
  const float norm = std::sqrt(*elements<float>(arguments.sum_of_squares)) / scale;
  const bool usable = std::isfinite(norm);
  const float clip =
      arguments.max_norm > 0 ? std::min(arguments.max_norm / (norm + 1e-6F), 1.0F) : 1;
  control[gradient_norm] = norm;
  control[gradient_factor] = usable ? clip / scale : 0;
  if (usable) {
    control[mean_correction] += arguments.mean_rate * (1 - control[mean_correction]);
    control[variance_correction] += arguments.variance_rate * (1 - control[variance_correction]);
  }
  if (arguments.growth_interval > 0) {
    const float steps = control[steps_at_this_scale] + 1;
    const bool grows = steps >= arguments.growth_interval;
    control[loss_scale] = usable ? (grows ? 2 * scale : scale) : std::max(scale / 2, 1.0F);
    control[steps_at_this_scale] = usable && !grows ? steps : 0;
  }
}

void run_on_host(const AdamwUpdate& arguments, ThreadPool& threads) {
  const float* control = elements<float>(arguments.control);
  if (control[gradient_factor] == 0) return;
  for_each_flat_run(threads, arguments.count, [&](const Run& run) {
    // Locals, which the stores below cannot alias, let the loop vectorise.
    const float factor = control[gradient_factor];
    const float rate = control[learning_rate];
    const float mean_scale = 1 / control[mean_correction];
    const float variance_scale = 1 / control[variance_correction];
    const AdamwUpdate step = arguments;
    const float* gradients = run.load(step.gradients);
    float* means = elements<float>(step.means) + run.position[3];
    float* variances = elements<float>(step.variances) + run.position[3];
    float* weights = elements<float>(step.weights) + run.position[3];
    for (size_t i = 0; i < run.count; ++i) {
      const float gradient = gradients[i] * factor;
      const float mean = means[i] += step.mean_rate * (gradient - means[i]);
      const float variance = variances[i] +=
          step.variance_rate * (gradient * gradient - variances[i]);
      const float direction =
          mean * mean_scale / (std::sqrt(variance * variance_scale) + step.epsilon);
      weights[i] -= rate * (step.decay * weights[i] + direction);
    }
  });
}

void run_on_host(const SgdUpdate& arguments, ThreadPool& threads) {
  const float* control = elements<float>(arguments.control);
  if (control[gradient_factor] == 0) return;
  float* velocities = elements<float>(arguments.velocities);
  float* weights = elements<float>(arguments.weights);
  for_each_flat_run(threads, arguments.count, [&](const Run& run) {
    const float* gradients = run.load(arguments.gradients);
    for (size_t i = 0, index = run.position[3]; i < run.count; ++i, ++index) {
      float direction = gradients[i] * control[gradient_factor] + arguments.decay * weights[index];
      if (velocities != nullptr) {
        direction = velocities[index] = direction + arguments.momentum * velocities[index];
      }
      weights[index] -= control[learning_rate] * direction;
    }
  });
}

}  // namespace ingot::kernels
