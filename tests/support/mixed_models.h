#pragma once

#include <array>

#include "ingot/model.h"

namespace ingot::testing {

/// The families whose layers differ in more than their window.
constexpr std::array mixed_families{"qwen3_5_text", "qwen3_moe", "qwen3_5_moe_text", "gemma3_text"};

/// As `small_config`, with a layer of each kind that the family has.
ModelConfig mixed_config(std::string_view family, int64_t context = 24);

/// `small_model`, held as for inference, so that a GPU puts its weights together.
Model held_model(const Device& device, const ModelConfig& config, DType dtype = DType::f32);

}  // namespace ingot::testing
