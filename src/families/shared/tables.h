#pragma once

#include <initializer_list>

#include "model/family.h"

// The rows that several families have in common.

namespace ingot {

// ---- Settings ----

constexpr int64_t max_taps = 64;

/// RMS norms, RoPE, separate projections, SwiGLU and no biases.
ModelConfig rotary_defaults(int64_t context);

/// The same with head norms, GeGLU, tied and scaled embeddings, and a RoPE for windows.
ModelConfig four_norm_defaults();

/// A GGUF's count leaves out the layers of a multi-token head.
Setting layer_count_setting(Keys keys, SizeRule rule = {});
/// The size of a head, and the number of those for keys and values, after the other sizes. A GGUF
/// may give layers of the `other` kind no such heads.
Settings head_settings(Keys size, Keys count, std::optional<LayerKind> other = {});
Setting epsilon_setting(Keys keys);
Setting activation_setting(std::string_view key);

/// The vocabulary, the context, the width, and the numbers of layers and of heads.
Settings stack_settings(SizeRule rule);
/// For a GGUF, the heads for keys and values of each layer: 0 where it does not attend.
Setting heads_by_layer_setting();
/// The sizes, except the feed-forward width, as most families spell them.
Settings size_settings(SizeRule rule = {.has_json_default = false},
                       std::optional<LayerKind> other = {});
/// That width, and the RMS norms' epsilon.
Settings dense_settings(SizeRule rule = {.has_json_default = false});
Setting rms_epsilon_setting();
/// One flag for all four of attention's projections.
Setting attention_bias_setting();
/// Writes that no token pads, where transformers would assume one that a vocabulary may lack.
Setting no_padding_setting();
/// The four constants of `Multipliers`.
Settings multiplier_settings();

struct RopeRule {
  bool takes_divisors = false;  ///< llama.cpp follows the tensor of them.
  bool is_partial = false;      ///< It may turn only the start of a head.
  bool has_axes = false;        ///< Three, for the places of images.
  bool may_be_long = false;     ///< LongRoPE is its only scaling.
  bool is_required = false;     ///< transformers would make up a scaling for a config without one.
};

/// As transformers 4 or 5 spells it, and written for both.
Setting rope_setting(RopeRule rule = {});
/// A member of RoPE's settings in config.json, under either spelling.
JsonValue rope_member(const JsonValue& root, std::string_view key);
void set_rope_member(const JsonWriter& json, std::string_view key, const nlohmann::json& value);
/// By how much YaRN raises a RoPE's amplitude, or scores' square root, at this rate.
double yarn_gain(const RopeConfig& rope, double rate);
/// One for the layers with a window, and one for the others.
Setting rope_by_layer_setting();

/// `layer_types`, each of which is full attention or `other`. Empty if it is absent.
std::vector<LayerKind> read_layer_kinds(const JsonValue& json, int64_t layer_count,
                                        LayerKind other);
void write_layer_kinds(const ModelConfig& config, const JsonWriter& json);
std::string_view to_string(LayerKind kind);
/// By the name that transformers gives it or once gave it. Refuses a kind that is not `allowed`.
LayerKind read_layer_kind(const JsonValue& name, std::initializer_list<LayerKind> allowed);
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
/// A window that llama.cpp does not follow. Where its key is missing, it is the `usual` one.
Setting window_setting(WindowRule rule, int64_t usual = 4096);

/// How many experts there are and are chosen, and their width, by those keys of config.json.
Settings expert_size_settings(std::string_view count,
                              Keys width = {"moe_intermediate_size", "expert_feed_forward_length"});
Settings balancing_settings();
/// Both, for SwiGLU experts with the usual keys.
Settings expert_settings();
/// `norm_topk_prob`, where llama.cpp always normalises.
Settings normalising_settings();
/// Any layers may lack experts.
Setting dense_layers_setting();
/// The first layers do, as many as `key` says or else the `usual` number.
Setting leading_dense_setting(std::string_view key, int64_t usual);
/// Experts that are scored by a sigmoid, with biases, groups and a scale.
Settings sigmoid_routing_settings();
/// A GGUF's word that the scores are a sigmoid.
Setting sigmoid_gating_setting();
bool has_experts(const ModelConfig& config);
/// Their shared expert has no gate.
ExpertsSpec sigmoid_experts_of(const ModelConfig& config);

/// The keys of config.json for a recurrence's sizes.
struct RecurrenceKeys {
  std::string_view taps;
  std::string_view head_count;
  std::string_view key_head_count;
  std::string_view key_size;
  std::string_view value_size;
};
Settings recurrence_settings(RecurrenceKeys keys);

/// All but the feed-forward part of a model with gated attention and a gated delta net.
Settings delta_net_settings(bool has_axes = true);
ModelConfig delta_net_defaults();

/// Mamba-2's sizes and biases.
Settings selective_scan_settings(RecurrenceKeys keys, std::string_view tap_bias_key,
                                 std::string_view bias_key);
/// Where all its heads together are so many times the model's width, and transformers norms them as
/// one. This gives the size of a head.
Settings expanded_scan_settings(std::string_view expansion_key, std::string_view size_key);
ModelConfig selective_scan_defaults(int64_t context);
SelectiveScanSpec selective_scan_of(const ModelConfig& config);

ModelConfig latent_defaults(int64_t context);
/// A model with latent attention and experts. Its last block, a multi-token head, is not loaded.
Family latent_model(Family::Names names, ModelConfig defaults, Setting dense_layers);

/// All but the feed-forward part of a model with gated short convolutions.
Settings short_convolution_settings();
ModelConfig short_convolution_defaults();

Settings encoder_size_settings();
/// With an embedding for each position and type of token, and a norm after each sum.
Family post_norm_encoder(Family::Names names, bool counts_from_padding);
/// Whether it has a head that scores texts, by the class that it was saved from.
Setting score_setting(std::string_view scoring_class);

/// Gives each of RoPE's frequencies to time, height or width, in turn.
AttentionSpec on_axes(const ModelConfig& config, AttentionSpec attention);
/// `gated_mixer_of`, with that.
PartSpec mixer_on_axes(const ModelConfig& config, int64_t layer);
constexpr Family::Towers merging_towers{PictureTower::merged, "qwen3vl_merger"};

// ---- Tensors ----

/// A text model that may come with Pixtral's vision tower.
Family beside_pixtral(Family text);

/// With attention and a gated feed-forward part.
TensorRules rotary_tensors();
/// A GGUF keeps the two elements that RoPE turns together side by side.
TensorRules paired_head_tensors();
TensorRules expert_tensors();
TensorRules delta_net_tensors();
/// With a norm after each branch too.
TensorRules four_norm_tensors(const TensorRule::Transform& in_folder);
TensorRules short_convolution_tensors();
/// The module in a folder is `mixer`; or else `mamba`, if it lies `beside_attention`.
TensorRules selective_scan_tensors(bool beside_attention);
/// The outer names of a model whose blocks each have one norm and one mixer.
TensorRules backbone_tensors();

/// Of every `period` rows of a tensor, the `count` from `first` on.
struct Stripe {
  int64_t period;
  int64_t first;
  int64_t count;
};
void set_share(Arrangement& arrangement, Shape whole, Stripe stripe);
/// For a stack in which each expert has its gate, and then what that gates.
void gate_of_experts(const ModelConfig& config, Arrangement& arrangement);
void up_of_experts(const ModelConfig& config, Arrangement& arrangement);
/// Those of a GGUF that has such a stack.
TensorRules joined_gguf_experts();

/// For a norm whose weight a folder stores less 1.
void less_one(const ModelConfig& config, Arrangement& arrangement);
/// For the logarithm of a recurrence's rates, of which a GGUF stores the negative rates.
void negative_exponential(const ModelConfig& config, Arrangement& arrangement);
/// For `[width, 1, taps]`, which a GGUF stores as a matrix.
void as_matrix(const ModelConfig& config, Arrangement& arrangement);

}  // namespace ingot
