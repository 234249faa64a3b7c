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

}  // namespace ingot::kernels
