#include <array>
#include <nlohmann/json.hpp>

#include "models/rotary_family.h"

namespace ingot {
namespace {

constexpr int64_t max_taps = 64;

constexpr auto module_names = std::to_array<ModuleName>({
    {"tokens", "model.embed_tokens"},
    {"final_norm", "model.embedding_norm"},
    {"output", "lm_head"},
    {"attention_norm", "operator_norm"},
    {"query", "self_attn.q_proj"},
    {"key", "self_attn.k_proj"},
    {"value", "self_attn.v_proj"},
    {"query_norm", "self_attn.q_layernorm"},
    {"key_norm", "self_attn.k_layernorm"},
    {"attention_output", "self_attn.out_proj"},
    {"convolution_input", "conv.in_proj"},
    {"convolution", "conv.conv"},
    {"convolution_output", "conv.out_proj"},
    {"feed_forward_norm", "ffn_norm"},
    {"gate", "feed_forward.w1"},
    {"up", "feed_forward.w3"},
    {"down", "feed_forward.w2"},
});

ModelConfig defaults() {
  ModelConfig config = rotary_defaults(128000);
  config.rope = RopeConfig{.theta = 1e6};
  config.norm_epsilon = 1e-5F;
  config.tied_embeddings = true;
  config.head_norms = true;
  return config;
}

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

void read_lfm2(const JsonValue& json, ModelConfig& config) {
  read_rotary_config(json, config);
  config.feed_forward_width = read_inner_width(json);
  config.norm_epsilon = static_cast<float>(read_positive(json["norm_eps"], config.norm_epsilon));
  config.tied_embeddings = json["tie_embedding"].boolean_or(config.tied_embeddings);
  config.some_biases.convolution = json["conv_bias"].boolean_or(false);
  if (json["conv_L_cache"].present()) {
    config.convolution_taps = json["conv_L_cache"].integer(1, max_taps);
  }

  config.layer_kinds = read_layer_kinds(json, config.layer_count, LayerKind::convolution);
  if (!config.layer_kinds.empty() || !json["full_attn_idxs"].present()) return;
  config.layer_kinds.assign(config.layer_count, LayerKind::convolution);
  for (const JsonValue& layer : json["full_attn_idxs"].items()) {
    config.layer_kinds[layer.integer(0, config.layer_count - 1)] = LayerKind::attention;
  }
}

nlohmann::json write_lfm2(const ModelConfig& config) {
  nlohmann::json json = write_rotary_config(config);
  json["block_auto_adjust_ff_dim"] = false;
  json["norm_eps"] = shortest_number(config.norm_epsilon);
  json["conv_bias"] = config.some_biases.convolution;
  json["conv_L_cache"] = config.convolution_taps;
  json["layer_types"] = write_layer_kinds(config);
  return json;
}

}  // namespace

const Family lfm2_family{.model_type = "lfm2",
                         .architecture = "Lfm2ForCausalLM",
                         .base_prefix = "model.",
                         .blocks_name = "layers",
                         .modules = module_names,
                         .defaults = defaults,
                         .read_config = read_lfm2,
                         .write_config = write_lfm2};

}  // namespace ingot
