#pragma once

#include <span>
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

/// The decoder's name for a module, and a family's. Those of a block are relative to it.
struct ModuleName {
  std::string_view ours;
  std::string_view stored;
  bool transposed = false;  ///< Its weight is stored as `[inputs, outputs]`.
};

/// Maps one Hugging Face architecture onto the decoder.
struct Family {
  std::string_view model_type;
  std::string_view architecture;  ///< The class that transformers loads it as.
  /// Starts the names of a model with an output head, and is missing from those of a bare one.
  std::string_view base_prefix;
  std::string_view blocks_name;  ///< Follows that prefix, and comes before a block's number.
  std::span<const ModuleName> modules;
  /// Its files hold every bias, so a model without any is saved with zeros.
  bool always_stores_biases = false;

  ModelConfig (*defaults)();
  /// Changes the defaults. Refuses, by name, every setting that changes the maths and is not
  /// implemented.
  void (*read_config)(const JsonValue& json, ModelConfig& config);
  nlohmann::json (*write_config)(const ModelConfig& config);

  /// `parameter` is "MODULE.KIND" or "blocks.N.MODULE.KIND".
  StoredName stored_name(std::string_view parameter) const;
  /// Whether a stored tensor is a constant that the decoder has no use for.
  static bool is_constant(std::string_view stored_name);
};

extern const Family gpt2_family;
extern const Family llama_family;
extern const Family mistral_family;
extern const Family qwen2_family;
extern const Family qwen3_family;
extern const Family granite_family;
extern const Family lfm2_family;

const Family& find_family(std::string_view model_type);

/// From the contents of config.json, and of generation_config.json if there is one.
ModelConfig read_config(const JsonValue& json, const JsonValue& generation = {});

/// The texts of those two files.
std::string config_text(const ModelConfig& config);
std::string generation_config_text(const ModelConfig& config);

/// By the names that transformers gives them.
Activation read_activation(const JsonValue& name, Activation fallback);
std::string_view to_string(Activation activation);

/// The limit on any size in a config, which keeps every product of two far from overflowing.
constexpr int64_t max_config_size = 1 << 24;
constexpr int64_t max_layers = 4096;

/// A finite number above 0.
double read_positive(const JsonValue& json, double fallback);

/// Through its shortest digits, so that 1e-5 is not written as 9.999999747378752e-06.
nlohmann::json shortest_number(float value);

}  // namespace ingot
