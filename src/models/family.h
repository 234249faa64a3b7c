#pragma once

#include <string>
#include <string_view>

#include "formats/json.h"
#include "ingot/model.h"

namespace ingot {

/// How a family stores one of the decoder's parameters.
struct StoredName {
  std::string name;
  bool transposed = false;
};

/// Maps one Hugging Face architecture onto the decoder.
struct Family {
  std::string_view model_type;
  /// Starts the names of a model with an output head, and is missing from those of a bare one.
  std::string_view base_prefix;

  /// Refuses, by name, every setting that changes the maths and is not implemented.
  ModelConfig (*read_config)(const JsonValue& json);
  nlohmann::json (*write_config)(const ModelConfig& config);
  StoredName (*stored_name)(std::string_view parameter);
  /// Whether a stored tensor is a constant that the decoder has no use for.
  bool (*is_constant)(std::string_view stored_name);
};

extern const Family gpt2_family;

const Family& find_family(std::string_view model_type);

/// The text of config.json.
std::string config_text(const ModelConfig& config);

/// By the names that transformers gives them.
Activation read_activation(const JsonValue& name, Activation fallback);
std::string_view to_string(Activation activation);

}  // namespace ingot
