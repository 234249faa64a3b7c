#pragma once

#include <span>

#include "ingot/nn.h"
#include "ops/cache/cache.h"
#include "ops/project/project.h"

namespace ingot {

/// A pass that adds its rows to a KV cache. Its ids are `[1, rows]`.
struct CachePass {
  std::span<const Tensor> layers;
  int bits = 32;
  CachePlaces places;
  DType dtype = DType::f32;  ///< Of the activations, in place of the model's.
};

/// Activations. In such a pass, their norm may be left to the projection that reads them.
struct LayerInput {
  Tensor x;
  const RmsNorm* pending_norm = nullptr;
};

/// The op of that name, for layers that may have adapters.
Tensor project(const LayerInput& input, std::span<const Linear> layers,
               ProjectOptions options = {});

/// Returns the layers.
std::vector<Linear> placed_together(std::vector<Linear> layers);

}  // namespace ingot
