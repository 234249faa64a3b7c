#pragma once

#include "families/shared/tables.h"

// RoPE under llama.cpp's keys.

namespace ingot {

/// One for each pair of the elements that are turned, or none if there is no such tensor.
std::vector<float> read_rope_divisors(const GgufSettings& settings, std::string_view name,
                                      int64_t turned_size);
void read_rope(const GgufSettings& settings, RopeRule rule, ModelConfig& config);
/// The config must have RoPE.
void write_rope(const ModelConfig& config, RopeRule rule, GgufWriter& out);

/// YaRN reaches its factor times the original context, even where a config still gives only that.
void stretch_context(ModelConfig& config);

}  // namespace ingot
