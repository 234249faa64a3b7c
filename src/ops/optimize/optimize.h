#pragma once

#include <vector>

#include "ingot/optimizer.h"

// The kernels behind the optimizers. All tensors are contiguous f32, except gradients.

namespace ingot::optimize {

/// The entries of the control tensor, as in optimize.slang. Checkpoints store them in this order.
enum Control : uint8_t {
  learning_rate,
  loss_scale,
  gradient_norm,
  gradient_factor,
  mean_correction,
  variance_correction,
  steps_at_this_scale,
  control_size,
};

/// A view of one of them, as a scalar.
Tensor control_entry(const Tensor& control, Control index);

/// Measures the gradients, and sets the factor that unscales and clips them.
void prepare_step(const Tensor& control, const std::vector<Tensor>& gradients,
                  const Optimizer::Settings& settings);

struct AdamWTensors {
  Tensor weights;
  Tensor gradient;
  Tensor means;
  Tensor variances;
};

void adamw_update(const Tensor& control, std::span<const AdamWTensors> parameters,
                  const AdamWOptions& options);

/// `velocities` is absent without momentum.
void sgd_update(const Tensor& control, const Tensor& weights, const Tensor& gradient,
                const Tensor& velocities, const SgdOptions& options);

}  // namespace ingot::optimize
