#pragma once

#include <cmath>

#include "ingot/model_config.h"
#include "ingot/nn.h"

// How a new decoder's weights are drawn.

namespace ingot {

constexpr float initial_deviation = 0.02F;

/// `bias` is the layer's own setting among the config's `some_biases`.
inline LinearOptions projection_options(const ModelConfig& config, bool bias) {
  return {config.biases || bias, initial_deviation};
}

/// For the projections that add to the residual stream, whose variance then does not grow with
/// depth.
inline LinearOptions residual_options(const ModelConfig& config, bool bias) {
  return {config.biases || bias,
          initial_deviation / std::sqrt(2 * static_cast<float>(config.layer_count))};
}

}  // namespace ingot
