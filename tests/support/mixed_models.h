#pragma once

#include <array>

#include "ingot/model.h"

namespace ingot::testing {

/// The families whose layers differ in more than their window.
constexpr std::array mixed_families{"qwen3_5_text", "qwen3_moe",   "qwen3_5_moe_text",
                                    "gemma3_text",  "gpt_oss",     "granitemoehybrid",
                                    "nemotron_h",   "deepseek_v3", "gemma4_text"};
/// These differ from one of those only in their settings, and are spared the software drivers.
constexpr std::array related_families{"mixtral",   "phi3",       "smollm3",
                                      "ministral", "ministral3", "qwen3_next",
                                      "lfm2_moe",  "mamba2",     "glm4_moe_lite"};

/// As `small_config`, with a layer of each kind that the family has.
ModelConfig mixed_config(std::string_view family, int64_t context = 24);

/// `small_model`, held as for inference, so that a GPU puts its weights together.
Model held_model(const Device& device, const ModelConfig& config, DType dtype = DType::f32);

}  // namespace ingot::testing
