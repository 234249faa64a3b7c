#include "models/rotary_family.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/error.h"

namespace ingot {
namespace {

// Lists with an entry for each layer are made before any weight has been seen.

// In the order of RopeScaling.
constexpr auto scaling_names =
    std::to_array<std::string_view>({"default", "linear", "llama3", "yarn"});

void read_yarn(const JsonValue& json, RopeConfig& rope) {
  rope.beta_fast = read_positive(json["beta_fast"], rope.beta_fast);
  rope.beta_slow = read_positive(json["beta_slow"], rope.beta_slow);
  rope.truncates = json["truncate"].boolean_or(true);
  if (json["attention_factor"].present()) {
    rope.attention_factor = read_positive(json["attention_factor"], 1);
  } else if (json["mscale"].number_or(0) != 0 && json["mscale_all_dim"].number_or(0) != 0) {
    const auto gain = [&](const char* key) {
      return 1 + 0.1 * read_positive(json[key], 1) * std::log(std::max(rope.factor, 1.0));
    };
    rope.attention_factor = gain("mscale") / gain("mscale_all_dim");
  }
}

void read_rope(const JsonValue& root, int64_t context, RopeConfig& rope) {
  const JsonValue json =
      root[root["rope_scaling"].members().empty() ? "rope_parameters" : "rope_scaling"];
  for (const JsonValue& share : {root["partial_rotary_factor"], json["partial_rotary_factor"]}) {
    if (share.number_or(1) != 1) share.reject_as_unimplemented();
  }
  for (const JsonValue& of_some_layers : {json["full_attention"], json["sliding_attention"]}) {
    if (of_some_layers.present()) of_some_layers.reject_as_unimplemented();
  }
  rope.theta = read_positive(json["rope_theta"], read_positive(root["rope_theta"], rope.theta));

  const JsonValue type = json[json["rope_type"].present() ? "rope_type" : "type"];
  const auto found = std::ranges::find(scaling_names, type.text_or("default"));
  if (found == scaling_names.end()) type.reject_as_unimplemented();
  rope.scaling = static_cast<RopeScaling>(found - scaling_names.begin());
  if (rope.scaling == RopeScaling::none) return;

  rope.original_context = context;
  for (const JsonValue& place : {json, root}) {
    const JsonValue original = place["original_max_position_embeddings"];
    if (original.present()) rope.original_context = original.integer(1, max_config_size);
  }
  if (rope.scaling != RopeScaling::yarn && !json["factor"].present()) {
    json["factor"].reject("but this scaling needs it");
  }
  rope.factor = read_positive(
      json["factor"], static_cast<double>(context) / static_cast<double>(rope.original_context));
  rope.low_frequency_factor = read_positive(json["low_freq_factor"], rope.low_frequency_factor);
  rope.high_frequency_factor = read_positive(json["high_freq_factor"], rope.high_frequency_factor);
  if (rope.scaling == RopeScaling::yarn) read_yarn(json, rope);
}

nlohmann::json write_scaling(const RopeConfig& rope) {
  if (!rope.divisors.empty()) {
    fail("config.json cannot describe this model's RoPE, which has a divisor for each frequency");
  }
  nlohmann::json json{{"rope_type", scaling_names[static_cast<size_t>(rope.scaling)]}};
  if (rope.scaling == RopeScaling::none) return json;
  json["factor"] = rope.factor;
  if (rope.scaling == RopeScaling::linear) return json;
  json["original_max_position_embeddings"] = rope.original_context;
  if (rope.scaling == RopeScaling::llama3) {
    json["low_freq_factor"] = rope.low_frequency_factor;
    json["high_freq_factor"] = rope.high_frequency_factor;
    return json;
  }
  json["beta_fast"] = rope.beta_fast;
  json["beta_slow"] = rope.beta_slow;
  if (!rope.truncates) json["truncate"] = false;
  if (rope.attention_factor) json["attention_factor"] = *rope.attention_factor;
  return json;
}

}  // namespace

ModelConfig rotary_defaults(int64_t context) {
  return {.context = context,
          .activation = Activation::silu,
          .norm_epsilon = 1e-6F,
          .biases = false,
          .tied_embeddings = false,
          .norm = NormKind::rms,
          .rope = RopeConfig{},
          .packed_projections = false,
          .gated_feed_forward = true};
}

void read_rotary_config(const JsonValue& json, ModelConfig& config) {
  config.vocabulary_size = json["vocab_size"].integer(1, max_config_size);
  config.width = json["hidden_size"].integer(1, max_config_size);
  config.layer_count = json["num_hidden_layers"].integer(1, max_layers);
  config.head_count = json["num_attention_heads"].integer(1, max_config_size);
  for (const auto& [key, size] : {std::pair{"max_position_embeddings", &config.context},
                                  {"num_key_value_heads", &config.key_value_head_count},
                                  {"head_dim", &config.head_size}}) {
    if (json[key].present()) *size = json[key].integer(1, max_config_size);
  }
  if (config.query_width() > max_config_size) json["head_dim"].reject("which is too large");
  config.tied_embeddings = json["tie_word_embeddings"].boolean_or(config.tied_embeddings);
  if (!json["is_causal"].boolean_or(true)) json["is_causal"].reject_as_unimplemented();
  if (!json["per_layer_config"].members().empty())
    json["per_layer_config"].reject_as_unimplemented();

  RopeConfig rope = config.rope.value_or(RopeConfig{});
  read_rope(json, config.context, rope);
  config.rope = std::move(rope);
}

nlohmann::json write_rotary_config(const ModelConfig& config) {
  if (!config.rope) fail("a {} model needs RoPE", config.family);
  const nlohmann::json scaling = write_scaling(*config.rope);
  nlohmann::json json{{"vocab_size", config.vocabulary_size},
                      {"max_position_embeddings", config.context},
                      {"hidden_size", config.width},
                      {"intermediate_size", config.inner_width()},
                      {"num_hidden_layers", config.layer_count},
                      {"num_attention_heads", config.head_count},
                      {"num_key_value_heads", config.key_value_heads()},
                      {"head_dim", config.head_width()},
                      {"tie_word_embeddings", config.tied_embeddings},
                      {"rope_theta", config.rope->theta},
                      {"rope_parameters", scaling}};
  json["rope_parameters"]["rope_theta"] = config.rope->theta;
  if (config.rope->scaling != RopeScaling::none) json["rope_scaling"] = scaling;
  return json;
}

std::string_view to_string(LayerKind kind) {
  constexpr std::array names{"full_attention", "sliding_attention", "conv"};
  return names[static_cast<size_t>(kind)];
}

std::vector<LayerKind> read_layer_kinds(const JsonValue& json, int64_t layer_count,
                                        LayerKind other) {
  std::vector<LayerKind> kinds;
  for (const JsonValue& name : json["layer_types"].items()) {
    kinds.push_back(name.text() == to_string(other) ? other : LayerKind::attention);
    if (name.text() != to_string(kinds.back())) {
      name.reject("which is not implemented for this family and its settings");
    }
  }
  if (json["layer_types"].present() && std::ssize(kinds) != layer_count) {
    json["layer_types"].reject("but should have one entry for each layer");
  }
  return kinds;
}

nlohmann::json write_layer_kinds(const ModelConfig& config) {
  nlohmann::json names = nlohmann::json::array();
  for (int64_t layer = 0; layer < config.layer_count; ++layer) {
    names.push_back(to_string(config.kind_of(layer)));
  }
  return names;
}

}  // namespace ingot
