#include "model/config_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>

#include "formats/text_file.h"
#include "ingot/model.h"
#include "model/family.h"
#include "model/gguf_config.h"
#include "model/pooling.h"
#include "model/unread_settings.h"

namespace ingot {
namespace {

using Json = nlohmann::json;

struct ActivationName {
  std::string_view name;
  Activation activation;
};

// The first name of each activation is the one that is saved.
constexpr auto activation_names = std::to_array<ActivationName>({
    {"gelu", Activation::gelu},
    {"gelu_new", Activation::gelu_tanh},
    {"gelu_fast", Activation::gelu_tanh},
    {"gelu_pytorch_tanh", Activation::gelu_tanh},
    {"relu", Activation::relu},
    {"leaky_relu", Activation::leaky_relu},
    {"silu", Activation::silu},
    {"swish", Activation::silu},
});

constexpr size_t max_token_ids = 1024;

/// transformers' defaults can lie outside a small vocabulary, and then mean nothing.
std::vector<int32_t> read_token_ids(const JsonValue& json, int64_t vocabulary_size) {
  using Limits = std::numeric_limits<int32_t>;
  std::vector<int32_t> ids;
  if (!json.present()) return ids;
  const std::vector<JsonValue> items = json.is_list() ? json.items() : std::vector{json};
  if (items.size() > max_token_ids) json.reject(fmt::format("of over {} ids", max_token_ids));
  for (const JsonValue& item : items) {
    const int64_t id = item.integer(Limits::min(), Limits::max());
    if (id >= 0 && id < vocabulary_size) ids.push_back(static_cast<int32_t>(id));
  }
  return ids;
}

SamplingDefaults read_sampling(const JsonValue& json) {
  const auto read = [&](const char* key, float most) -> std::optional<float> {
    if (!json[key].present()) return std::nullopt;
    const double value = json[key].number();
    if (value < 0 || value > most)
      json[key].reject(fmt::format("but should be from 0 to {}", most));
    return static_cast<float>(value);
  };
  SamplingDefaults sampling{.temperature = read("temperature", 100),
                            .top_p = read("top_p", 1),
                            .min_p = read("min_p", 1),
                            .repetition_penalty = read("repetition_penalty", 100)};
  // Some files switch it off with -1.
  if (json["top_k"].present()) {
    sampling.top_k = std::max<int64_t>(json["top_k"].integer(-1, max_config_size), 0);
  }
  if (!json["do_sample"].boolean_or(true)) sampling.temperature = 0.0F;
  return sampling;
}

void write_tokens(const ModelConfig& config, Json& json) {
  json["bos_token_id"] = config.begin_token ? Json(*config.begin_token) : Json();
  json["eos_token_id"] = config.end_tokens.empty()       ? Json()
                         : config.end_tokens.size() == 1 ? Json(config.end_tokens.front())
                                                         : Json(config.end_tokens);
}

}  // namespace

JsonValue read_with_infinities(const Path& path) {
  const std::string text = read_text_file(path);
  constexpr std::string_view word = "Infinity";
  std::string valid;
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (!is_quoted && std::string_view(text).substr(i).starts_with(word)) {
      valid += R"({"__float__": "Infinity"})";
      i += word.size() - 1;
      continue;
    }
    valid += text[i];
    if (text[i] == '"') is_quoted = !is_quoted;
    if (text[i] == '\\' && i + 1 < text.size()) valid += text[++i];
  }
  return JsonValue::parse(valid, path.string());
}

bool has_class(const JsonValue& json, std::string_view ending) {
  const JsonValue classes = json["architectures"];
  return classes.is_list() && classes.size() > 0 && classes.front().is_text() &&
         classes.front().text().ends_with(ending);
}

ModelConfig read_config(const JsonValue& file, const JsonValue& generation_file) {
  const JsonValue json = file.watched();
  const JsonValue generation = generation_file.watched();
  const std::string model_type = json["model_type"].text();
  const Family& family = find_family(model_type, file["text_config"]["model_type"].text_or(""));
  ModelConfig config = family_config(family.names.folder);
  config.extras.is_text_side = model_type != family.names.folder;
  const JsonValue text = config.extras.is_text_side ? json["text_config"] : json;
  for (const Setting& setting : family.settings) {
    if (setting.read_json) setting.read_json(text, config);
  }
  if (config.extras.is_text_side)
    config.tied_embeddings |= json["tie_word_embeddings"].boolean_or(false);

  for (const JsonValue& place : {json, text, generation}) {
    for (const int32_t id : read_token_ids(place["eos_token_id"], config.vocabulary_size)) {
      if (std::ranges::count(config.end_tokens, id) == 0) config.end_tokens.push_back(id);
    }
    const auto begin_tokens = read_token_ids(place["bos_token_id"], config.vocabulary_size);
    if (!config.begin_token && !begin_tokens.empty()) config.begin_token = begin_tokens.front();
  }
  config.sampling = read_sampling(generation);
  if (const JsonValue type = text["model_type"];
      type.text_or(family.names.folder) != family.names.folder) {
    type.reject_as_unimplemented();
  }
  note_unread_config(json, config);
  note_unread_generation(generation, config);
  return config;
}

ModelConfig load_config(const ModelSource& source) {
  if (source.is_gguf()) return read_gguf_config(Gguf(source.gguf_path()));
  const JsonValue json = read_with_infinities(source.require("config.json"));
  const std::optional<Path> generation = source.find("generation_config.json");
  ModelConfig config = read_config(json, generation ? JsonValue::read(*generation) : JsonValue());
  // A decoder that embeds is published without its output.
  if (has_class(json, "Model") && !has_class(json, "HeadModel") && declares_pooling(source))
    config.extras.is_bare = config.tied_embeddings = true;
  return config;
}

JsonValue load_quantization_settings(const ModelSource& source) {
  return read_with_infinities(source.require("config.json"))["quantization_config"];
}

std::string config_text(const ModelConfig& config) {
  const Family& family = find_family(config.family);
  Json json;
  const ModelConfig whole = spelled_out(config);
  for (const Setting& setting : family.settings) {
    if (setting.write_json) setting.write_json(whole, JsonWriter(json));
  }
  json["model_type"] = family.names.folder;
  if (!json.contains("architectures"))
    json["architectures"] = Json::array({family.names.architecture});
  write_tokens(config, json);
  return json.dump(2) + "\n";
}

std::string generation_config_text(const ModelConfig& config) {
  const SamplingDefaults& sampling = config.sampling;
  const std::string& others = config.extras.other_generation;
  Json json = others.empty() ? Json() : Json::parse(others);
  write_tokens(config, json);
  const auto write = [&](const char* key, std::optional<float> value) {
    if (value) json[key] = shortest_number(*value);
  };
  write("repetition_penalty", sampling.repetition_penalty);
  if (sampling.temperature == 0.0F) {
    json["do_sample"] = false;
  } else if (sampling.temperature || sampling.top_k || sampling.top_p || sampling.min_p) {
    json["do_sample"] = true;
    write("temperature", sampling.temperature);
    write("top_p", sampling.top_p);
    write("min_p", sampling.min_p);
    if (sampling.top_k) json["top_k"] = *sampling.top_k;
  }
  return json.dump(2) + "\n";
}

Activation read_activation(const JsonValue& name, Activation fallback) {
  if (!name.present()) return fallback;
  const auto found = std::ranges::find(activation_names, name.text(), &ActivationName::name);
  if (found == activation_names.end()) name.reject_as_unimplemented();
  return found->activation;
}

std::string_view to_string(Activation activation) {
  return std::ranges::find(activation_names, activation, &ActivationName::activation)->name;
}

}  // namespace ingot
