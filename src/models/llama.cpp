// Llama, and the families that name their tensors as it does: Mistral, Qwen2, Qwen3 and Granite.

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "models/rotary_family.h"

namespace ingot {
namespace {

using Json = nlohmann::json;

constexpr auto module_names = std::to_array<ModuleName>({
    {"tokens", "model.embed_tokens"},
    {"final_norm", "model.norm"},
    {"output", "lm_head"},
    {"attention_norm", "input_layernorm"},
    {"query", "self_attn.q_proj"},
    {"key", "self_attn.k_proj"},
    {"value", "self_attn.v_proj"},
    {"query_norm", "self_attn.q_norm"},
    {"key_norm", "self_attn.k_norm"},
    {"attention_output", "self_attn.o_proj"},
    {"feed_forward_norm", "post_attention_layernorm"},
    {"gate", "mlp.gate_proj"},
    {"up", "mlp.up_proj"},
    {"down", "mlp.down_proj"},
});

float read_float(const JsonValue& json, float fallback) {
  return static_cast<float>(read_positive(json, fallback));
}

void read_shared(const JsonValue& json, ModelConfig& config) {
  read_rotary_config(json, config);
  config.feed_forward_width = json["intermediate_size"].integer(1, max_config_size);
  config.activation = read_activation(json["hidden_act"], config.activation);
  config.norm_epsilon = read_float(json["rms_norm_eps"], config.norm_epsilon);
}

Json write_shared(const ModelConfig& config) {
  Json json = write_rotary_config(config);
  json["hidden_act"] = to_string(config.activation);
  json["rms_norm_eps"] = shortest_number(config.norm_epsilon);
  return json;
}

void read_attention_biases(const JsonValue& json, SomeBiases& biases) {
  biases.query_key_value = biases.attention_output = json["attention_bias"].boolean_or(false);
}

/// A window that is null means none, and one that is missing means transformers' default.
int64_t read_window(const JsonValue& json) {
  if (json["sliding_window"].present()) return json["sliding_window"].integer(1, max_config_size);
  const auto is_window = [](const auto& member) { return member.first == "sliding_window"; };
  return std::ranges::any_of(json.members(), is_window) ? 0 : 4096;
}

/// Unless `layer_types` says otherwise, layers slide from `first_sliding` on.
void read_sliding(const JsonValue& json, int64_t window, int64_t first_sliding,
                  ModelConfig& config) {
  const LayerKind sliding = window > 0 ? LayerKind::sliding_attention : LayerKind::attention;
  config.window = window;
  config.layer_kinds = read_layer_kinds(json, config.layer_count, sliding);
  for (auto layer = std::ssize(config.layer_kinds); layer < config.layer_count; ++layer) {
    config.layer_kinds.push_back(layer >= first_sliding ? sliding : LayerKind::attention);
  }
}

int64_t sliding_count(const ModelConfig& config) {
  return std::ranges::count(config.layer_kinds, LayerKind::sliding_attention);
}

void read_llama(const JsonValue& json, ModelConfig& config) {
  read_shared(json, config);
  read_attention_biases(json, config.some_biases);
  config.some_biases.feed_forward = json["mlp_bias"].boolean_or(false);
  config.layer_kinds = read_layer_kinds(json, config.layer_count, LayerKind::attention);
}

Json write_llama(const ModelConfig& config) {
  Json json = write_shared(config);
  json["attention_bias"] = config.some_biases.query_key_value;
  json["mlp_bias"] = config.some_biases.feed_forward;
  return json;
}

void read_mistral(const JsonValue& json, ModelConfig& config) {
  read_shared(json, config);
  read_sliding(json, read_window(json), 0, config);
}

Json write_mistral(const ModelConfig& config) {
  Json json = write_shared(config);
  const int64_t sliding = sliding_count(config);
  json["sliding_window"] = sliding > 0 ? Json(config.window) : Json();
  if (sliding > 0 && sliding < config.layer_count) json["layer_types"] = write_layer_kinds(config);
  return json;
}

ModelConfig qwen2_defaults() {
  ModelConfig config = rotary_defaults(32768);
  config.some_biases.query_key_value = true;
  return config;
}

void read_qwen2(const JsonValue& json, ModelConfig& config) {
  read_shared(json, config);
  const JsonValue first = json["max_window_layers"];
  read_sliding(json, json["use_sliding_window"].boolean_or(false) ? read_window(json) : 0,
               first.present() ? first.integer(0, max_config_size) : 28, config);
}

Json write_qwen2(const ModelConfig& config) {
  Json json = write_shared(config);
  const int64_t sliding = sliding_count(config);
  json["use_sliding_window"] = sliding > 0;
  json["sliding_window"] = sliding > 0 ? Json(config.window) : Json();
  json["max_window_layers"] = config.layer_count - sliding;
  json["layer_types"] = write_layer_kinds(config);
  return json;
}

ModelConfig qwen3_defaults() {
  ModelConfig config = rotary_defaults(32768);
  config.head_size = 128;
  config.head_norms = true;
  return config;
}

void read_qwen3(const JsonValue& json, ModelConfig& config) {
  read_qwen2(json, config);
  read_attention_biases(json, config.some_biases);
}

Json write_qwen3(const ModelConfig& config) {
  Json json = write_qwen2(config);
  json["attention_bias"] = config.some_biases.query_key_value;
  return json;
}

void read_granite(const JsonValue& json, ModelConfig& config) {
  read_llama(json, config);
  config.multipliers = {.embedding = read_float(json["embedding_multiplier"], 1),
                        .residual = read_float(json["residual_multiplier"], 1),
                        .attention = read_float(json["attention_multiplier"], 1),
                        .logit_divisor = read_float(json["logits_scaling"], 1)};
}

Json write_granite(const ModelConfig& config) {
  Json json = write_llama(config);
  json["embedding_multiplier"] = shortest_number(config.multipliers.embedding);
  json["residual_multiplier"] = shortest_number(config.multipliers.residual);
  json["attention_multiplier"] = shortest_number(config.attention_scale());
  json["logits_scaling"] = shortest_number(config.multipliers.logit_divisor);
  return json;
}

constexpr Family like_llama(std::string_view model_type, std::string_view architecture,
                            ModelConfig (*defaults)(), void (*read)(const JsonValue&, ModelConfig&),
                            Json (*write)(const ModelConfig&)) {
  return {.model_type = model_type,
          .architecture = architecture,
          .base_prefix = "model.",
          .blocks_name = "layers",
          .modules = module_names,
          .defaults = defaults,
          .read_config = read,
          .write_config = write};
}

ModelConfig llama_defaults() { return rotary_defaults(2048); }
ModelConfig mistral_defaults() { return rotary_defaults(131072); }

}  // namespace

const Family llama_family =
    like_llama("llama", "LlamaForCausalLM", llama_defaults, read_llama, write_llama);
const Family mistral_family =
    like_llama("mistral", "MistralForCausalLM", mistral_defaults, read_mistral, write_mistral);
const Family qwen2_family =
    like_llama("qwen2", "Qwen2ForCausalLM", qwen2_defaults, read_qwen2, write_qwen2);
const Family qwen3_family =
    like_llama("qwen3", "Qwen3ForCausalLM", qwen3_defaults, read_qwen3, write_qwen3);
const Family granite_family =
    like_llama("granite", "GraniteForCausalLM", llama_defaults, read_granite, write_granite);

}  // namespace ingot
