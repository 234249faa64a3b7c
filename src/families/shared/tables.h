#pragma once

#include "model/family.h"

// The rows that several families have in common.

namespace ingot {

// ---- Settings ----

constexpr int64_t max_taps = 64;

/// RMS norms, RoPE, separate projections, SwiGLU and no biases.
ModelConfig rotary_defaults(int64_t context);

/// A GGUF's count leaves out the layers of a multi-token head.
Setting layer_count_setting(Keys keys, SizeRule rule = {});
/// The size of a head, and the number of those for keys and values, after the other sizes. A GGUF
/// may give layers of the `other` kind no such heads.
Settings head_settings(Keys size, Keys count, std::optional<LayerKind> other = {});
Setting epsilon_setting(Keys keys);
Setting activation_setting(std::string_view key);

/// The sizes, except the feed-forward width, as most families spell them.
Settings size_settings(SizeRule rule = {.has_json_default = false},
                       std::optional<LayerKind> other = {});
/// That width, and the RMS norms' epsilon.
Settings dense_settings(SizeRule rule = {.has_json_default = false});
Setting rms_epsilon_setting();
/// One flag for all four of attention's projections.
Setting attention_bias_setting();

struct RopeRule {
  bool takes_divisors = false;  ///< llama.cpp follows the tensor of them.
  bool is_partial = false;      ///< It may turn only the start of a head, and has three axes.
};

/// As transformers 4 or 5 spells it, and written for both.
Setting rope_setting(RopeRule rule = {});
/// One for the layers with a window, and one for the others.
Setting rope_by_layer_setting();

/// `layer_types`, each of which is full attention or `other`. Empty if it is absent.
std::vector<LayerKind> read_layer_kinds(const JsonValue& json, int64_t layer_count,
                                        LayerKind other);
void write_layer_kinds(const ModelConfig& config, const JsonWriter& json);
/// Refuses `layer_types` with anything but full attention.
Setting full_attention_setting();

/// In every so many layers, the last has full attention and the others are of one kind.
struct LayerPeriod {
  LayerKind other;
  int64_t usual;
  Keys keys;
  std::string_view gguf_list_key;  ///< Says of each layer whether it is of the other kind.
};
Setting layer_period_setting(LayerPeriod period);

/// After the layers' kinds. A GGUF without a window has full attention in all, whatever its period.
Setting sliding_window_setting();

/// Where config.json says that windows apply.
enum class WindowRule : uint8_t {
  everywhere,
  everywhere_if_used,  ///< With `use_sliding_window`.
  late_if_used,        ///< And only from `max_window_layers` on.
};
/// A window that llama.cpp does not follow.
Setting window_setting(WindowRule rule);

Settings expert_settings();
/// All but the feed-forward part of a model with gated attention and a gated delta net.
Settings delta_net_settings();
ModelConfig delta_net_defaults();

// ---- Tensors ----

/// With attention and a gated feed-forward part.
TensorRules rotary_tensors();
/// A GGUF keeps the two elements that RoPE turns together side by side.
TensorRules paired_head_tensors();
TensorRules expert_tensors();
TensorRules delta_net_tensors();

/// For a norm whose weight a folder stores less 1.
void less_one(const ModelConfig& config, Arrangement& arrangement);
/// For `[width, 1, taps]`, which a GGUF stores as a matrix.
void as_matrix(const ModelConfig& config, Arrangement& arrangement);

}  // namespace ingot
