#include "model/gguf_config.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "model/config_file.h"
#include "model/family.h"
#include "model/unread_settings.h"

namespace ingot {
namespace {

/// These change the maths, so a family that does not read one takes only its neutral value.
void refuse_unread(const GgufSettings& settings) {
  const auto refuse = [&](std::initializer_list<const char*> keys,
                          std::initializer_list<double> neutral) {
    for (const char* key : keys) {
      if (settings.was_read(key) || !settings[key].present()) continue;
      if (std::ranges::count(neutral, settings[key].number()) == 0)
        settings[key].reject_as_unimplemented();
    }
  };
  refuse({"expert_count", "attention.max_alibi_bias", "attention.clamp_kqv", "attention.scale",
          "attention.sliding_window", "attn_logit_softcapping", "final_logit_softcapping",
          "rope.scaling.yarn_log_multiplier"},
         {0});
  refuse({"attention.causal", "rope.scaling.yarn_ext_factor", "rope.scaling.yarn_attn_factor"},
         {1});
  refuse({"embedding_scale", "residual_scale", "logit_scale", "expert_weights_scale"}, {0, 1});
}

/// What the tensors say by being there.
void read_tensors(const GgufSettings& settings, const Family& family, ModelConfig& config) {
  const GgufTensor* tokens = settings.find("token_embd.weight");
  if (tokens == nullptr || tokens->shape[0] < 1 || tokens->shape[0] > max_config_size) {
    fail("{} has no usable tensor token_embd.weight", settings.file().name());
  }
  config.vocabulary_size = tokens->shape[0];
  config.tied_embeddings = settings.find("output.weight") == nullptr;
  if (family.always_stores_biases) return;
  config.some_biases = {.query_key_value = settings.has_any(".attn_q.bias"),
                        .attention_output = settings.has_any(".attn_output.bias"),
                        .feed_forward = settings.has_any(".ffn_up.bias"),
                        .convolution = settings.has_any(".shortconv.conv.bias")};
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
  constexpr KeyList spellings = R"(
      <|eot_id|> <|eom_id|> <|im_end|> <|endoftext|> <|end_of_text|> <end_of_turn> <|end|> <|EOT|>
      _<EOT> <EOT> [EOT] [EOS] <|return|> <|call|> <|calls|> <|flush|> <end_of_utterance> <turn|>
      <｜end▁of▁sentence｜>)";
  const auto tokens =
      is_complete ? std::vector<std::string_view>() : file["tokenizer.ggml.tokens"].texts();
  // Where <|return|> ends a reply, <|end|> only ends one of its messages.
  const bool has_channels = std::ranges::count(tokens, "<|return|>") > 0;
  for (int64_t id = 0; id < std::ssize(tokens) && id <= last; ++id) {
    const std::string_view token = tokens[id];
    const bool may_end = token.ends_with('>') || token.ends_with(']');
    if (may_end && spellings.has(token) && !(has_channels && token == "<|end|>"))
      ends.push_back(id);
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
  if (!config.extras.other_generation.empty()) {
    metadata.set_text("ingot.generation_config", config.extras.other_generation);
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

ModelConfig read_gguf_config(const Gguf& file) {
  const GgufSettings settings(file);
  const Family& family = find_family(settings);
  ModelConfig config = family_config(family.names.folder);
  read_tensors(settings, family, config);
  for (const Setting& setting : family.settings) {
    if (setting.read_gguf) setting.read_gguf(settings, config);
  }
  refuse_unread(settings);
  config.activation = read_gguf_activation(file["ingot.activation"], config.activation);
  if (family.always_stores_biases) config.biases = file["ingot.biases"].boolean_or(true);
  read_token_ids(file, config);
  config.sampling = read_sampling(file);
  note_unread_metadata(settings, config);
  if (const GgufValue others = file["ingot.generation_config"]; others.present()) {
    note_unread_generation(JsonValue::parse(others.text(), file.name()).watched(), config);
  }
  return config;
}

GgufWriter write_gguf_config(const ModelConfig& config, GgufMetadata& metadata) {
  const Family& family = find_family(config.family);
  if (config.extras.is_encoder) fail("an encoder is written as a folder, and not as a GGUF");
  const bool is_renamed = config.extras.expert_count > 0 && !family.names.gguf_with_experts.empty();
  GgufWriter out{metadata, is_renamed ? family.names.gguf_with_experts : family.names.gguf};
  metadata.set_text("general.architecture", out.architecture);
  metadata.set_integer(out.key("vocab_size"), config.vocabulary_size);
  if (config.activation != family.defaults.activation) {
    metadata.set_text("ingot.activation", to_string(config.activation));
    out.unfollowed.push_back(fmt::format("the activation {}", to_string(config.activation)));
  }
  if (config.biases != family.defaults.biases) metadata.set_boolean("ingot.biases", config.biases);
  const ModelConfig whole = spelled_out(config);
  for (const Setting& setting : family.settings) {
    if (setting.write_gguf) setting.write_gguf(whole, out);
  }
  write_generation(config, metadata);
  return out;
}

}  // namespace ingot
