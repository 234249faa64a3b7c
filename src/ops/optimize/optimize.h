#pragma once

#include <vector>

#include "ingot/optimizer.h"
#include "kernels/constants/optimize.h"

// The kernels behind the optimizers. All tensors are contiguous f32, except gradients.

namespace ingot::optimize {

/// The entries of the control tensor.
enum Control : uint8_t {
  learning_rate = slang::optimize::learning_rate,
  loss_scale = slang::optimize::loss_scale,
  gradient_norm = slang::optimize::gradient_norm,
  gradient_factor = slang::optimize::gradient_factor,
  mean_correction = slang::optimize::mean_correction,
  variance_correction = slang::optimize::variance_correction,
  steps_at_this_scale = slang::optimize::steps_at_this_scale,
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
