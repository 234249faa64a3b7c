#include <cmath>

#include "families/shared/tables.h"

namespace ingot {
namespace {

constexpr const char* scalar_key = "query_pre_attn_scalar";

float scale_for(int64_t scalar) { return 1 / std::sqrt(static_cast<float>(scalar)); }

int64_t scalar_of(const ModelConfig& config) {
  return std::lround(std::pow(config.attention_scale(), -2));
}

/// llama.cpp has no key for it, and knows the largest model by its depth.
int64_t usual_scalar(const ModelConfig& config) {
  return config.layer_count == 62 ? config.width / config.head_count : config.head_width();
}

Setting scale_setting() {
  return {[](const JsonValue& json, ModelConfig& config) {
            const JsonValue scalar = json[scalar_key];
            config.multipliers.attention =
                scale_for(scalar.present() ? scalar.integer(1, max_config_size) : 256);
          },
          [](const ModelConfig& config, const JsonWriter& json) {
            json.set_integer(scalar_key, scalar_of(config));
          },
          [](const GgufSettings& settings, ModelConfig& config) {
            config.multipliers.attention =
                scale_for(settings.size_or("ingot.query_scalar", usual_scalar(config)));
          },
          [](const ModelConfig& config, GgufWriter& out) {
            if (scalar_of(config) == usual_scalar(config)) return;
            out.metadata.set_integer("ingot.query_scalar", scalar_of(config));
            out.unfollowed.emplace_back("the scale of the queries");
          }};
}

Layer layer(const ModelConfig& config, int64_t index) {
  AttentionSpec attention = attention_of(config, index);
  if (attention.window > 0 && config.extras.sliding_rope)
    attention.rope = rope_of(config, *config.extras.sliding_rope);
  Layer branches = layer_of(config, attention, dense_of(config));
  branches[0].after = norm_of(config, "attention_output_norm");
  branches[1].after = norm_of(config, "feed_forward_output_norm");
  return branches;
}

ModelConfig defaults() {
  ModelConfig config = rotary_defaults(131072);
  config.vocabulary_size = 262208;
  config.width = 2304;
  config.layer_count = 26;
  config.head_count = 8;
  config.key_value_head_count = 4;
  config.head_size = 256;
  config.feed_forward_width = 9216;
  config.activation = Activation::gelu_tanh;
  config.tied_embeddings = config.head_norms = true;
  config.window = 4096;
  config.rope = RopeConfig{.theta = 1e6};
  config.extras = {.sliding_rope = RopeConfig{}, .scales_embeddings = true};
  return config;
}

}  // namespace

Family gemma3_family() {
  const Settings settings{
      activation_setting("hidden_activation"),
      size_setting(&ModelConfig::window, {"sliding_window", "attention.sliding_window"}),
      layer_period_setting({.other = LayerKind::sliding_attention,
                            .usual = 6,
                            .keys = {"sliding_window_pattern", "attention.sliding_window_pattern"},
                            .gguf_list_key = "attention.sliding_window_pattern"}),
      rope_by_layer_setting(),
      scale_setting(),
      attention_bias_setting(),
      unfollowed("the biases",
                 [](const ModelConfig& it) { return it.some_biases.attention_output; }),
      fixed_flag("use_bidirectional_attention", false),
      unimplemented("attn_logit_softcapping"),
      unimplemented("final_logit_softcapping"),
  };
  const TensorRules norms{
      {"final_norm", "model.norm", "output_norm", less_one},
      {"attention_norm", "input_layernorm", "attn_norm", less_one},
      {"query_norm", "self_attn.q_norm", "attn_q_norm", less_one},
      {"key_norm", "self_attn.k_norm", "attn_k_norm", less_one},
      {"attention_output_norm", "post_attention_layernorm", "post_attention_norm", less_one},
      {"feed_forward_norm", "pre_feedforward_layernorm", "ffn_norm", less_one},
      {"feed_forward_output_norm", "post_feedforward_layernorm", "post_ffw_norm", less_one},
  };
  return {
      .names = {"gemma3_text", "gemma3", "Gemma3ForCausalLM"},
      .defaults = defaults(),
      .settings = size_settings({}) + dense_settings({}) + settings,
      .tensors = rotary_tensors() + norms,
      .layer = layer,
      .whole = Family::Whole{"gemma3",
                             {"model.language_model.", "language_model.model.", "language_model."},
                             "model.language_model."},
      .unused_prefixes = {"vision_tower.", "multi_modal_projector."}};
}

}  // namespace ingot
