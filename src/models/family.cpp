#include "models/family.h"

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>

#include "core/error.h"

namespace ingot {
namespace {

const std::array families{&gpt2_family};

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

/// transformers' defaults can lie outside a small vocabulary, and then mean nothing.
std::vector<int32_t> read_token_ids(const JsonValue& json, int64_t vocabulary_size) {
  using Limits = std::numeric_limits<int32_t>;
  std::vector<int32_t> ids;
  if (!json.present()) return ids;
  for (const JsonValue& item : json.is_list() ? json.items() : std::vector{json}) {
    const int64_t id = item.integer(Limits::min(), Limits::max());
    if (id >= 0 && id < vocabulary_size) ids.push_back(static_cast<int32_t>(id));
  }
  return ids;
}

}  // namespace

const Family& find_family(std::string_view model_type) {
  std::string known;
  for (const Family* family : families) {
    if (family->model_type == model_type) return *family;
    known.append(known.empty() ? "" : ", ").append(family->model_type);
  }
  fail("the model family {:?} is not implemented; these are: {}", model_type, known);
}

ModelConfig load_config(const ModelSource& source) {
  const JsonValue json = JsonValue::read(source.require("config.json"));
  const Family& family = find_family(json["model_type"].text());
  if (json["quantization_config"].present()) json["quantization_config"].reject_as_unimplemented();

  ModelConfig config = family.read_config(json);
  config.family = family.model_type;
  config.end_tokens = read_token_ids(json["eos_token_id"], config.vocabulary_size);
  const auto begin_tokens = read_token_ids(json["bos_token_id"], config.vocabulary_size);
  if (!begin_tokens.empty()) config.begin_token = begin_tokens.front();
  return config;
}

std::string config_text(const ModelConfig& config) {
  using Json = nlohmann::json;
  Json json = find_family(config.family).write_config(config);
  json["model_type"] = config.family;
  json["bos_token_id"] = config.begin_token ? Json(*config.begin_token) : Json();
  json["eos_token_id"] = config.end_tokens.empty()       ? Json()
                         : config.end_tokens.size() == 1 ? Json(config.end_tokens.front())
                                                         : Json(config.end_tokens);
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
