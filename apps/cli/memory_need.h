#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/device.h"
#include "model/outline.h"

// What a model takes, from its outline alone. Activations depend on the input, and are left out.

namespace ingot::cli {

/// How a model is loaded to run.
struct Holding {
  DType dtype = DType::f32;
  bool fp8_weights = false;
  DeviceInfo device = {.stores_f16 = true, .stores_bf16 = true};
};

size_t weight_bytes(const ModelOutline& model, const Holding& holding);
/// For one sequence of that length.
size_t cache_bytes(const ModelOutline& model, DType dtype, int64_t token_count);
/// Of the weights, their gradients and AdamW's moments.
size_t training_bytes(const ModelOutline& model);

/// Whether one sequence can be run on a device.
struct Fit {
  size_t weight_bytes = 0;
  /// The first tensor that is larger than the device allows, if there is one.
  std::optional<std::string> oversized_tensor;
  /// The most tokens, up to the model's context, whose cache has room beside the weights.
  int64_t context = 0;
  bool fits = false;
};

Fit fit_of(const ModelOutline& model, const Holding& holding, size_t free_bytes);

struct SmallerType {
  std::string_view name;  ///< As `convert --type` takes it.
  Fit fit;
};

/// The usual quantized types that take less than the model does, from the largest down.
std::vector<SmallerType> smaller_types(const ModelOutline& model, Holding holding,
                                       size_t free_bytes);

}  // namespace ingot::cli
