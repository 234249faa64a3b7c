#include "families/shared/tables.h"

namespace ingot {
namespace {

/// The stated width is that of a feed-forward part without a gate, unless adjusting is off.
int64_t read_inner_width(const JsonValue& json) {
  const JsonValue stated =
      json[json["block_ff_dim"].present() ? "block_ff_dim" : "intermediate_size"];
  const int64_t width = stated.integer(1, max_config_size);
  if (!json["block_auto_adjust_ff_dim"].boolean_or(true)) return width;

  const int64_t gated_width = 2 * width / 3;
  const double scaled =
      static_cast<double>(gated_width) * read_positive(json["block_ffn_dim_multiplier"], 1);
  if (scaled < 1 || scaled > max_config_size) stated.reject("which adjusts to no usable width");
  const JsonValue rounding = json["block_multiple_of"];
  const int64_t multiple = rounding.present() ? rounding.integer(1, max_config_size) : 256;
  return (static_cast<int64_t>(scaled) + multiple - 1) / multiple * multiple;
}

Setting inner_width_setting() {
  Setting setting =
      size_setting(&ModelConfig::feed_forward_width, {"intermediate_size", "feed_forward_length"});
  setting.read_json = [](const JsonValue& json, ModelConfig& config) {
    config.feed_forward_width = read_inner_width(json);
  };
  setting.write_json = [write = setting.write_json](const ModelConfig& config,
                                                    const JsonWriter& json) {
    write(config, json);
    json.set_boolean("block_auto_adjust_ff_dim", false);
  };
  return setting;
}

void read_layers(const JsonValue& json, ModelConfig& config) {
  config.layer_kinds = read_layer_kinds(json, config.layer_count, LayerKind::convolution);
  if (!config.layer_kinds.empty() || !json["full_attn_idxs"].present()) return;
  config.layer_kinds.assign(config.layer_count, LayerKind::convolution);
  for (const JsonValue& layer : json["full_attn_idxs"].items()) {
    config.layer_kinds[layer.integer(0, config.layer_count - 1)] = LayerKind::attention;
  }
}

}  // namespace

Family lfm2_family() {
  ModelConfig defaults = rotary_defaults(128000);
  defaults.rope = RopeConfig{.theta = 1e6};
  defaults.norm_epsilon = 1e-5F;
  defaults.tied_embeddings = true;
  defaults.head_norms = true;

  const Settings settings{
      inner_width_setting(),
      epsilon_setting({"norm_eps", "attention.layer_norm_rms_epsilon"}),
      flag_setting(&ModelConfig::tied_embeddings,
                   {.json = "tie_word_embeddings", .json_alias = "tie_embedding"}),
      flag_setting(&SomeBiases::convolution, {"conv_bias"}),
      unfollowed("the biases", [](const ModelConfig& it) { return it.some_biases.convolution; }),
      size_setting(&ModelConfig::convolution_taps, {"conv_L_cache", "shortconv.l_cache"},
                   {.most = max_taps}),
      {read_layers, write_layer_kinds},
      rope_setting(),
  };
  const TensorRules tensors{
      {"final_norm", "model.embedding_norm", "token_embd_norm"},
      {"attention_norm", "operator_norm", "attn_norm"},
      {"query_norm", "self_attn.q_layernorm", "attn_q_norm"},
      {"key_norm", "self_attn.k_layernorm", "attn_k_norm"},
      {"attention_output", "self_attn.out_proj", "attn_output"},
      {"convolution_input", "conv.in_proj", "shortconv.in_proj"},
      {"convolution", "conv.conv", "shortconv.conv"},
      {"convolution.weight", "conv.conv.weight", "shortconv.conv.weight", {}, as_matrix},
      {"convolution_output", "conv.out_proj", "shortconv.out_proj"},
      {"feed_forward_norm", "ffn_norm", "ffn_norm"},
      {"gate", "feed_forward.w1", "ffn_gate"},
      {"up", "feed_forward.w3", "ffn_up"},
      {"down", "feed_forward.w2", "ffn_down"},
  };
  return {.names = {"lfm2", "lfm2", "Lfm2ForCausalLM"},
          .defaults = defaults,
          .settings = size_settings({.has_json_default = false}, LayerKind::convolution) + settings,
          .tensors = rotary_tensors() + tensors};
}

}  // namespace ingot
