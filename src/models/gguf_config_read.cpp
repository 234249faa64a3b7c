#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/dtype.h"
#include "core/error.h"
#include "models/family.h"
#include "models/gguf_config.h"
#include "models/gguf_names.h"

namespace ingot {
namespace {

constexpr int64_t max_taps = 64;

/// The keys that start with a file's architecture, and its tensors.
struct Settings {
  const Gguf& file;
  std::string_view architecture;

  GgufValue operator[](std::string_view key) const {
    return file[fmt::format("{}.{}", architecture, key)];
  }

  int64_t size(std::string_view key) const { return (*this)[key].integer(1, max_config_size); }
  int64_t size_or(std::string_view key, int64_t fallback) const {
    return (*this)[key].present() ? size(key) : fallback;
  }

  /// As in llama.cpp, 0 stands for a value that is absent.
  float positive_or(std::string_view key, double fallback) const {
    const double value = (*this)[key].number_or(0);
    if (value < 0 || value > std::numeric_limits<float>::max()) {
      (*this)[key].reject("but should be above 0, and within the range of f32");
    }
    return static_cast<float>(value != 0 ? value : fallback);
  }

  void require(std::string_view key, double implemented) const {
    if ((*this)[key].number_or(implemented) != implemented) (*this)[key].reject_as_unimplemented();
  }

  const GgufTensor* find(std::string_view name) const {
    const auto found = std::ranges::find(file.tensors(), name, &GgufTensor::name);
    return found != file.tensors().end() ? &*found : nullptr;
  }

  bool has_any(std::string_view ending) const {
    return std::ranges::any_of(file.tensors(),
                               [&](const GgufTensor& it) { return it.name.ends_with(ending); });
  }
};

void read_sizes(const Settings& settings, ModelConfig& config) {
  const GgufTensor* tokens = settings.find("token_embd.weight");
  if (tokens == nullptr || tokens->shape[0] < 1 || tokens->shape[0] > max_config_size) {
    fail("{} has no usable tensor token_embd.weight", settings.file.name());
  }
  config.vocabulary_size = tokens->shape[0];
  config.context = settings.size("context_length");
  config.width = settings.size("embedding_length");
  config.layer_count = settings["block_count"].integer(1, max_layers);
  config.feed_forward_width = settings.size("feed_forward_length");
  config.head_count = settings.size("attention.head_count");
  config.head_size = settings.size_or("attention.key_length", 0);
  if (config.query_width() > max_config_size) {
    settings["attention.key_length"].reject("which is too large");
  }
  for (const char* key : {"attention.value_length", "rope.dimension_count"}) {
    settings.require(key, static_cast<double>(config.head_width()));
  }
}

/// LFM2 gives its convolution layers no key and value heads.
void read_key_value_heads(const Settings& settings, ModelConfig& config) {
  const GgufValue value = settings["attention.head_count_kv"];
  if (!value.is_list()) {
    config.key_value_head_count = settings.size_or("attention.head_count_kv", 0);
    return;
  }
  if (std::cmp_not_equal(value.size(), config.layer_count)) {
    value.reject("but should have one entry for each layer");
  }
  const auto counts = value.integers(config.family == "lfm2" ? 0 : 1, max_config_size);
  config.key_value_head_count = std::ranges::max(counts);
  for (const int64_t count : counts) {
    if (count != 0 && count != config.key_value_head_count) value.reject_as_unimplemented();
    config.layer_kinds.push_back(count == 0 ? LayerKind::convolution : LayerKind::attention);
  }
}

void read_window(const Settings& settings, ModelConfig& config) {
  const GgufValue window = settings["attention.sliding_window"];
  if (window.number_or(0) == 0) return;
  if (config.family == "llama") config.family = "mistral";
  if (config.family != "mistral" && !config.family.starts_with("qwen")) {
    window.reject_as_unimplemented();
  }
  config.window = window.integer(1, max_config_size);
  config.layer_kinds.assign(config.layer_count, LayerKind::sliding_attention);
  for (const int64_t layer :
       settings.file["ingot.full_attention_layers"].integers(0, config.layer_count - 1)) {
    config.layer_kinds[layer] = LayerKind::attention;
  }
}

/// Divisors that Llama 3's scaling explains become that again, which config.json can describe.
RopeConfig without_divisors(const RopeConfig& rope, int64_t head_size) {
  const std::vector<float> wanted = rope.frequencies(head_size);
  RopeConfig guess{
      .theta = rope.theta, .scaling = RopeScaling::llama3, .factor = rope.divisors.back()};
  if (rope.scaling != RopeScaling::none || guess.factor < 1) return rope;
  const auto is_close = [](float a, float b) { return std::abs(a - b) <= 1e-5F * b; };
  for (guess.original_context = 1; guess.original_context <= max_config_size;
       guess.original_context *= 2) {
    if (std::ranges::equal(guess.frequencies(head_size), wanted, is_close)) return guess;
  }
  return rope;
}

RopeConfig read_rope(const Settings& settings, const ModelConfig& config) {
  RopeConfig rope{.theta = settings.positive_or("rope.freq_base", 10000)};
  const GgufValue type = settings["rope.scaling.type"];
  const float factor =
      settings.positive_or("rope.scaling.factor", settings.positive_or("rope.scale_linear", 1));
  if (type.text_or("") == "yarn") {
    rope.scaling = RopeScaling::yarn;
    rope.factor = factor;
    rope.original_context =
        settings.size_or("rope.scaling.original_context_length", config.context);
    rope.beta_fast = settings.positive_or("rope.scaling.yarn_beta_fast", rope.beta_fast);
    rope.beta_slow = settings.positive_or("rope.scaling.yarn_beta_slow", rope.beta_slow);
    rope.truncates = settings.file["ingot.yarn_truncates"].boolean_or(true);
    const float gain = settings.positive_or("rope.scaling.attn_factor", 1);
    if (gain != 1) rope.attention_factor = gain * rope.amplitude();
  } else if (type.text_or("linear") == "linear" || type.text() == "none") {
    settings.require("rope.scaling.attn_factor", 1);
    if (type.text_or("") != "none" && factor != 1) {
      rope.scaling = RopeScaling::linear;
      rope.factor = factor;
    }
  } else {
    type.reject_as_unimplemented();
  }

  const GgufTensor* divisors = settings.find(gguf_rope_divisors);
  if (divisors == nullptr) return rope;
  if (divisors->shape != Shape{std::max<int64_t>(config.head_width() / 2, 1)}) {
    fail("{}: the tensor {} is {}, but heads have {} elements", settings.file.name(),
         divisors->name, to_string(divisors->shape), config.head_width());
  }
  rope.divisors.resize(divisors->shape[0]);
  widen(divisors->dtype, divisors->bytes.data(), rope.divisors.data(), rope.divisors.size());
  return without_divisors(rope, config.head_width());
}

void read_multipliers(const Settings& settings, ModelConfig& config) {
  const auto read = [&](const char* key, float absent) {
    const float value = settings.positive_or(key, absent);
    if (value != absent && config.family != "granite") settings[key].reject_as_unimplemented();
    return value;
  };
  config.multipliers = {.embedding = read("embedding_scale", 1),
                        .residual = read("residual_scale", 1),
                        .attention = read("attention.scale", 0),
                        .logit_divisor = read("logit_scale", 1)};
  // For Granite, this key says whether there is any RoPE.
  if (config.family == "granite") settings.require("rope.scaling.finetuned", 1);
}

void read_token_ids(const Gguf& file, ModelConfig& config) {
  const int64_t last = config.vocabulary_size - 1;
  if (const GgufValue id = file["tokenizer.ggml.bos_token_id"]; id.present()) {
    config.begin_token = static_cast<int32_t>(id.integer(0, last));
  }
  std::vector<int64_t> ends = file["ingot.end_token_ids"].integers(0, last);
  const bool is_complete = !ends.empty();
  for (const char* role : {"eos", "eot", "eom"}) {
    const GgufValue id = file[fmt::format("tokenizer.ggml.{}_token_id", role)];
    if (id.present()) ends.push_back(id.integer(0, last));
  }
  // Other writers keep one end token, and llama.cpp knows the rest by their spelling.
  constexpr auto spellings = std::to_array<std::string_view>(
      {"<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|endoftext|>", "<|end_of_text|>"});
  const auto tokens =
      is_complete ? std::vector<std::string_view>() : file["tokenizer.ggml.tokens"].texts();
  for (const std::string_view spelling : spellings) {
    const int64_t id = std::ranges::find(tokens, spelling) - tokens.begin();
    if (id < std::ssize(tokens) && id <= last) ends.push_back(id);
  }
  constexpr size_t max_end_tokens = 1024;
  if (ends.size() > max_end_tokens) file["ingot.end_token_ids"].reject("which is too long");
  for (const int64_t id : ends) {
    if (std::ranges::count(config.end_tokens, id) == 0)
      config.end_tokens.push_back(static_cast<int32_t>(id));
  }
}

SamplingDefaults read_sampling(const Gguf& file) {
  const auto read = [&](const std::string& name, float most) -> std::optional<float> {
    const GgufValue value = file["general.sampling." + name];
    if (!value.present()) return std::nullopt;
    if (value.number() < 0 || value.number() > most) {
      value.reject(fmt::format("but should be from 0 to {}", most));
    }
    return static_cast<float>(value.number());
  };
  SamplingDefaults sampling{.temperature = read("temp", 100),
                            .top_p = read("top_p", 1),
                            .min_p = read("min_p", 1),
                            .repetition_penalty = read("penalty_repeat", 100)};
  if (const GgufValue count = file["general.sampling.top_k"]; count.present()) {
    sampling.top_k = std::max<int64_t>(count.integer(-1, max_config_size), 0);
  }
  return sampling;
}

Activation read_gguf_activation(const GgufValue& name, Activation fallback) {
  if (!name.present()) return fallback;
  for (const Activation activation : {Activation::gelu, Activation::gelu_tanh, Activation::relu,
                                      Activation::leaky_relu, Activation::silu}) {
    if (name.text() == to_string(activation)) return activation;
  }
  name.reject_as_unimplemented();
}

}  // namespace

ModelConfig read_gguf_config(const Gguf& file) {
  const Settings settings{file, file["general.architecture"].text()};
  ModelConfig config = family_config(settings.architecture);
  for (const char* key :
       {"expert_count", "attention.max_alibi_bias", "attention.clamp_kqv", "attn_logit_softcapping",
        "final_logit_softcapping", "rope.scaling.yarn_log_multiplier"}) {
    settings.require(key, 0);
  }
  for (const char* key :
       {"attention.causal", "rope.scaling.yarn_ext_factor", "rope.scaling.yarn_attn_factor"}) {
    settings.require(key, 1);
  }

  read_sizes(settings, config);
  read_key_value_heads(settings, config);
  read_window(settings, config);
  read_multipliers(settings, config);
  if (config.rope) config.rope = read_rope(settings, config);
  if (config.family == "lfm2") {
    config.convolution_taps = settings["shortconv.l_cache"].integer(1, max_taps);
  }
  const char* epsilon = config.norm == NormKind::rms ? "attention.layer_norm_rms_epsilon"
                                                     : "attention.layer_norm_epsilon";
  if (settings[epsilon].number() < 0) settings[epsilon].reject("but should not be negative");
  config.norm_epsilon = settings.positive_or(epsilon, 0);
  config.activation = read_gguf_activation(file["ingot.activation"], config.activation);

  config.tied_embeddings = settings.find("output.weight") == nullptr;
  if (find_family(config.family).always_stores_biases) {
    config.biases = file["ingot.biases"].boolean_or(true);
  } else {
    config.some_biases = {.query_key_value = settings.has_any(".attn_q.bias"),
                          .attention_output = settings.has_any(".attn_output.bias"),
                          .feed_forward = settings.has_any(".ffn_up.bias"),
                          .convolution = settings.has_any(".shortconv.conv.bias")};
  }
  read_token_ids(file, config);
  config.sampling = read_sampling(file);
  return config;
}

}  // namespace ingot
