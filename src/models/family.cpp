#include "models/family.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "models/gguf_config.h"

namespace ingot {
namespace {

using Json = nlohmann::json;

const std::array families{&gpt2_family,  &llama_family,   &mistral_family, &qwen2_family,
                          &qwen3_family, &granite_family, &lfm2_family};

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

StoredName Family::stored_name(std::string_view parameter) const {
  const std::string_view kind = parameter.substr(parameter.rfind('.'));
  std::string_view module = parameter.substr(0, parameter.size() - kind.size());
  std::string name;
  if (constexpr std::string_view blocks = "blocks."; module.starts_with(blocks)) {
    const size_t number_end = module.rfind('.');
    name = fmt::format("{}{}.{}.", base_prefix, blocks_name,
                       module.substr(blocks.size(), number_end - blocks.size()));
    module.remove_prefix(number_end + 1);
  }
  const auto found = std::ranges::find(modules, module, &ModuleName::ours);
  if (found == modules.end()) fail("{} has no place for the parameter {}", model_type, parameter);
  return {name.append(found->stored).append(kind), found->transposed && kind == ".weight"};
}

// Older files store GPT-2's causal mask, and Llama's frequencies.
bool Family::is_constant(std::string_view stored_name) {
  return stored_name.ends_with(".attn.bias") || stored_name.ends_with(".attn.masked_bias") ||
         stored_name.ends_with(".rotary_emb.inv_freq");
}

const Family& find_family(std::string_view model_type) {
  std::string known;
  for (const Family* family : families) {
    if (family->model_type == model_type) return *family;
    known.append(known.empty() ? "" : ", ").append(family->model_type);
  }
  fail("the model family {:?} is not implemented; these are: {}", model_type, known);
}

ModelConfig family_config(std::string_view family) {
  ModelConfig config = find_family(family).defaults();
  config.family = family;
  return config;
}

ModelConfig read_config(const JsonValue& json, const JsonValue& generation) {
  ModelConfig config = family_config(json["model_type"].text());
  if (json["quantization_config"].present()) json["quantization_config"].reject_as_unimplemented();
  find_family(config.family).read_config(json, config);

  for (const JsonValue& file : {json, generation}) {
    for (const int32_t id : read_token_ids(file["eos_token_id"], config.vocabulary_size)) {
      if (std::ranges::count(config.end_tokens, id) == 0) config.end_tokens.push_back(id);
    }
    const auto begin_tokens = read_token_ids(file["bos_token_id"], config.vocabulary_size);
    if (!config.begin_token && !begin_tokens.empty()) config.begin_token = begin_tokens.front();
  }
  config.sampling = read_sampling(generation);
  return config;
}

ModelConfig load_config(const ModelSource& source) {
  if (source.is_gguf()) return read_gguf_config(Gguf(source.gguf_path()));
  const JsonValue json = JsonValue::read(source.require("config.json"));
  const std::optional<Path> generation = source.find("generation_config.json");
  return read_config(json, generation ? JsonValue::read(*generation) : JsonValue());
}

std::string config_text(const ModelConfig& config) {
  const Family& family = find_family(config.family);
  Json json = family.write_config(config);
  json["model_type"] = family.model_type;
  json["architectures"] = Json::array({family.architecture});
  write_tokens(config, json);
  return json.dump(2) + "\n";
}

std::string generation_config_text(const ModelConfig& config) {
  const SamplingDefaults& sampling = config.sampling;
  Json json;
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

double read_positive(const JsonValue& json, double fallback) {
  const double value = json.number_or(fallback);
  if (value < std::numeric_limits<float>::min() || value > std::numeric_limits<float>::max()) {
    json.reject("but should be above 0, and within the range of f32");
  }
  return value;
}

Json shortest_number(float value) { return Json::parse(fmt::format("{}", value)).get<double>(); }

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
