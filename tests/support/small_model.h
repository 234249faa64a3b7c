#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ingot/model.h"

namespace ingot::testing {

/// Two layers of two heads, with a vocabulary that no kernel's tile divides.
ModelConfig small_config();
/// The same with all that the family can have: shared key heads, a window or a convolution.
ModelConfig small_config(std::string_view family);

/// Its weights are large enough for every parameter, biases too, to show in the logits.
Model small_model(const Device& device, const ModelConfig& config = small_config(),
                  DType dtype = DType::f32);

std::vector<int32_t> random_ids(int64_t count, uint32_t seed = 1);

/// `[ids, vocabulary]`, from one pass over a single row.
std::vector<float> logits_of(const Model& model, std::span<const int32_t> ids);

/// The norm of the difference over the norm of `expected`.
double relative_error(std::span<const float> actual, std::span<const float> expected);

std::vector<float> all_parameters(const Model& model);

}  // namespace ingot::testing
