#pragma once

#include "models/family.h"

// What the configs of Llama and its descendants have in common.

namespace ingot {

/// RMS norms, RoPE, separate projections, SwiGLU and no biases.
ModelConfig rotary_defaults(int64_t context);

/// The sizes, except the feed-forward width, with tied embeddings and RoPE. RoPE is read as
/// transformers 4 or 5 spells it, and written for both.
void read_rotary_config(const JsonValue& json, ModelConfig& config);
nlohmann::json write_rotary_config(const ModelConfig& config);

/// `layer_types`, each of which is full attention or `other`. Empty if it is absent.
std::vector<LayerKind> read_layer_kinds(const JsonValue& json, int64_t layer_count,
                                        LayerKind other);
nlohmann::json write_layer_kinds(const ModelConfig& config);

std::string_view to_string(LayerKind kind);

}  // namespace ingot
