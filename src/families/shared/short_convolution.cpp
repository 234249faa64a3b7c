// The tables of a model whose layers are attention or a gated short convolution.

#include "families/shared/tables.h"

namespace ingot {
namespace {

void read_layers(const JsonValue& json, ModelConfig& config) {
  config.layer_kinds = read_layer_kinds(json, config.layer_count, LayerKind::convolution);
  if (!config.layer_kinds.empty() || !json["full_attn_idxs"].present()) return;
  config.layer_kinds.assign(config.layer_count, LayerKind::convolution);
  for (const JsonValue& layer : json["full_attn_idxs"].items()) {
    config.layer_kinds[layer.integer(0, config.layer_count - 1)] = LayerKind::attention;
  }
}

}  // namespace

ModelConfig short_convolution_defaults() {
  ModelConfig defaults = rotary_defaults(128000);
  defaults.rope = RopeConfig{.theta = 1e6};
  defaults.norm_epsilon = 1e-5F;
  defaults.tied_embeddings = true;
  defaults.head_norms = true;
  return defaults;
}

Settings short_convolution_settings() {
  return size_settings({.has_json_default = false}, LayerKind::convolution) +
         Settings{
             heads_by_layer_setting(),
             epsilon_setting({"norm_eps", "attention.layer_norm_rms_epsilon"}),
             flag_setting(&ModelConfig::tied_embeddings,
                          {.json = "tie_word_embeddings", .json_alias = "tie_embedding"}),
             flag_setting(&SomeBiases::convolution, {"conv_bias"}),
             unfollowed("the biases",
                        [](const ModelConfig& it) { return it.some_biases.convolution; }),
             size_setting(&ModelConfig::convolution_taps, {"conv_L_cache", "shortconv.l_cache"},
                          {.most = max_taps}),
             {read_layers, write_layer_kinds},
             rope_setting(),
         };
}

TensorRules short_convolution_tensors() {
  return rotary_tensors() +
         TensorRules{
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
}

}  // namespace ingot
