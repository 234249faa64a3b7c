#pragma once

#include <vector>

#include "ingot/optimizer.h"
#include "kernels/constants/step_control.h"
#include "kernels/constants/update.h"

// The kernels behind the optimizers. All tensors are contiguous.

namespace ingot::optimize {

/// The entries of the control tensor.
enum Control : uint8_t {
  learning_rate = slang::step_control::learning_rate,
  loss_scale = slang::step_control::loss_scale,
  gradient_norm = slang::step_control::gradient_norm,
  gradient_factor = slang::step_control::gradient_factor,
  mean_correction = slang::step_control::mean_correction,
  variance_correction = slang::step_control::variance_correction,
  steps_at_this_scale = slang::step_control::steps_at_this_scale,
  control_size,
};

/// A view of one of them, as a scalar.
Tensor control_entry(const Tensor& control, Control index);

using slang::update::code_block;

/// Measures the gradients, and sets the factor that unscales and clips them. `total` may add to
/// their sum of squares.
void prepare_step(const Tensor& control, const std::vector<Tensor>& gradients,
                  const Optimizer::Settings& settings,
                  const std::function<void(const Tensor&)>& total = {});

struct AdamWTensors {
  Tensor weights;
  Tensor gradient;
  Tensor means;
  Tensor variances;
  Tensor scales = {};  ///< If the two above are codes of 8 bits.
  RandomKey key = {};  ///< If anything has fewer bits than f32.
};

void adamw_update(const Tensor& control, std::span<const AdamWTensors> parameters,
                  const AdamWOptions& options);

/// `velocities` is absent without momentum.
void sgd_update(const Tensor& control, const Tensor& weights, const Tensor& gradient,
                const Tensor& velocities, const SgdOptions& options, const RandomKey& key = {});

}  // namespace ingot::optimize
