#include <fmt/format.h>

#include <algorithm>

#include "models/family.h"
#include "models/gguf_config.h"
#include "models/gguf_names.h"

namespace ingot {
namespace {

bool slides(const ModelConfig& config) {
  return std::ranges::count(config.layer_kinds, LayerKind::sliding_attention) > 0;
}

void write_rope(const RopeConfig& rope, const std::string& prefix, GgufMetadata& metadata) {
  metadata.set_number(prefix + "freq_base", rope.theta);
  if (rope.scaling != RopeScaling::linear && rope.scaling != RopeScaling::yarn) return;
  metadata.set_text(prefix + "scaling.type", rope.scaling == RopeScaling::yarn ? "yarn" : "linear");
  metadata.set_number(prefix + "scaling.factor", rope.factor);
  if (rope.scaling == RopeScaling::linear) return;

  metadata.set_integer(prefix + "scaling.original_context_length", rope.original_context);
  metadata.set_number(prefix + "scaling.yarn_beta_fast", rope.beta_fast);
  metadata.set_number(prefix + "scaling.yarn_beta_slow", rope.beta_slow);
  if (!rope.truncates) metadata.set_boolean("ingot.yarn_truncates", false);
  if (rope.attention_factor) {
    const RopeConfig usual{.scaling = RopeScaling::yarn, .factor = rope.factor};
    metadata.set_number(prefix + "scaling.attn_factor", rope.amplitude() / usual.amplitude());
  }
}

void write_layers(const ModelConfig& config, const std::string& prefix, GgufMetadata& metadata) {
  std::vector<int32_t> key_value_heads;
  std::vector<int32_t> full_layers;
  for (int32_t layer = 0; layer < config.layer_count; ++layer) {
    const LayerKind kind = config.kind_of(layer);
    key_value_heads.push_back(
        kind == LayerKind::convolution ? 0 : static_cast<int32_t>(config.key_value_heads()));
    if (kind == LayerKind::attention) full_layers.push_back(layer);
  }
  if (config.family == "lfm2") {
    metadata.set_integers(prefix + "attention.head_count_kv", key_value_heads);
    metadata.set_integer(prefix + "shortconv.l_cache", config.convolution_taps);
  } else {
    metadata.set_integer(prefix + "attention.head_count_kv", config.key_value_heads());
  }
  if (!slides(config)) return;
  metadata.set_integer(prefix + "attention.sliding_window", config.window);
  if (!full_layers.empty()) metadata.set_integers("ingot.full_attention_layers", full_layers);
}

/// The vocabulary's own choice of tokens comes first.
void write_generation(const ModelConfig& config, GgufMetadata& metadata) {
  const auto suggest = [&](const std::string& key, int32_t id) {
    if (!metadata.encoded().contains(key)) metadata.set_integer(key, id);
  };
  if (config.begin_token) suggest("tokenizer.ggml.bos_token_id", *config.begin_token);
  if (!config.end_tokens.empty()) {
    suggest("tokenizer.ggml.eos_token_id", config.end_tokens.front());
    metadata.set_integers("ingot.end_token_ids", config.end_tokens);
  }
  const SamplingDefaults& sampling = config.sampling;
  if (sampling.top_k) metadata.set_integer("general.sampling.top_k", *sampling.top_k);
  for (const auto& [name, value] : {std::pair{"temp", sampling.temperature},
                                    {"top_p", sampling.top_p},
                                    {"min_p", sampling.min_p},
                                    {"penalty_repeat", sampling.repetition_penalty}}) {
    if (value) metadata.set_number(std::string("general.sampling.") + name, *value);
  }
}

}  // namespace

void write_gguf_config(const ModelConfig& config, GgufMetadata& metadata) {
  const std::string_view architecture = gguf_architecture(config.family);
  const std::string prefix = std::string(architecture) + ".";
  metadata.set_text("general.architecture", architecture);
  for (const auto& [key, size] : {std::pair{"vocab_size", config.vocabulary_size},
                                  {"context_length", config.context},
                                  {"embedding_length", config.width},
                                  {"block_count", config.layer_count},
                                  {"feed_forward_length", config.inner_width()},
                                  {"attention.head_count", config.head_count},
                                  {"attention.key_length", config.head_width()},
                                  {"attention.value_length", config.head_width()}}) {
    metadata.set_integer(prefix + key, size);
  }
  metadata.set_number(prefix + (config.norm == NormKind::rms ? "attention.layer_norm_rms_epsilon"
                                                             : "attention.layer_norm_epsilon"),
                      config.norm_epsilon);
  write_layers(config, prefix, metadata);
  if (config.rope) {
    metadata.set_integer(prefix + "rope.dimension_count", config.head_width());
    write_rope(*config.rope, prefix + "rope.", metadata);
  }
  if (config.family == "granite") {
    metadata.set_number(prefix + "embedding_scale", config.multipliers.embedding);
    metadata.set_number(prefix + "residual_scale", config.multipliers.residual);
    metadata.set_number(prefix + "attention.scale", config.attention_scale());
    metadata.set_number(prefix + "logit_scale", config.multipliers.logit_divisor);
  }

  const ModelConfig usual = family_config(config.family);
  if (config.activation != usual.activation) {
    metadata.set_text("ingot.activation", to_string(config.activation));
  }
  if (config.biases != usual.biases) metadata.set_boolean("ingot.biases", config.biases);
  write_generation(config, metadata);
}

std::vector<float> gguf_divisors(const ModelConfig& config) {
  if (!config.rope) return {};
  if (config.rope->scaling != RopeScaling::llama3) return config.rope->divisors;
  const std::vector<float> scaled = config.rope->frequencies(config.head_width());
  std::vector<float> divisors =
      RopeConfig{.theta = config.rope->theta}.frequencies(config.head_width());
  for (size_t i = 0; i < divisors.size(); ++i) divisors[i] /= scaled[i];
  return divisors;
}

std::vector<std::string> beyond_llama_cpp(const ModelConfig& config) {
  std::vector<std::string> settings;
  if (config.activation != family_config(config.family).activation) {
    settings.push_back(fmt::format("the activation {}", to_string(config.activation)));
  }
  if (slides(config) && config.window < config.context) {
    settings.push_back(fmt::format("the sliding window of {} tokens", config.window));
  }
  if (config.some_biases.convolution ||
      (config.family == "qwen3" && config.some_biases.attention_output)) {
    settings.emplace_back("the biases");
  }
  if (!config.rope) return settings;

  const RopeConfig& rope = *config.rope;
  const RopeConfig usual;
  const bool is_unusual_yarn =
      rope.scaling == RopeScaling::yarn &&
      (!rope.truncates || rope.beta_fast != usual.beta_fast || rope.beta_slow != usual.beta_slow);
  const bool takes_divisors =
      gguf_architecture(config.family) == "llama" || config.family == "granite";
  if (is_unusual_yarn || (!takes_divisors && !gguf_divisors(config).empty())) {
    settings.emplace_back("the scaling of RoPE");
  }
  return settings;
}

}  // namespace ingot
