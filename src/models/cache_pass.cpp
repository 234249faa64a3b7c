#include "models/cache_pass.h"

#include <algorithm>

#include "ingot/gated.h"

namespace ingot {
namespace {

std::vector<LinearWeights> weights_of(std::span<const Linear> layers) {
  std::vector<LinearWeights> weights;
  for (const Linear& layer : layers) weights.push_back({layer.weight(), layer.bias()});
  return weights;
}

Tensor project_unfused(const LayerInput& input, std::span<const Linear> layers,
                       const ProjectOptions& options) {
  const Tensor x = input.pending_norm != nullptr ? (*input.pending_norm)(input.x) : input.x;
  std::vector<Tensor> parts;
  for (const Linear& layer : layers) parts.push_back(layer(x));
  Tensor y = parts.front();
  if (parts.size() > 1) y = options.gated ? swiglu(parts[0], parts[1]) : concatenate(parts, -1);
  if (options.scale != 1) y = y * options.scale;
  return options.sum.defined() ? y + options.sum : y;
}

}  // namespace

Tensor project(const LayerInput& input, std::span<const Linear> layers, ProjectOptions options) {
  if (std::ranges::any_of(layers, &Linear::has_adapter)) {
    return project_unfused(input, layers, options);
  }
  if (input.pending_norm != nullptr) {
    options.norm_weight = input.pending_norm->weight();
    options.norm_epsilon = input.pending_norm->epsilon();
  }
  return project(input.x, weights_of(layers), options);
}

std::vector<Linear> placed_together(std::vector<Linear> layers) {
  place_together(weights_of(layers));
  return layers;
}

}  // namespace ingot
