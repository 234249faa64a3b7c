#pragma once

#include "model/adapter.h"
#include "model/family.h"

// What PEFT calls things.

namespace ingot::peft {

constexpr const char* config_file = "adapter_config.json";
constexpr const char* weights_file = "adapter_model.safetensors";
constexpr std::string_view wrapper_prefix = "base_model.model.";

/// One of the decoder's, in the class that transformers would load the base model as.
std::string parameter_name(const ModelConfig& config, const std::string& parameter);
inline std::string module_name(const ModelConfig& config, const std::string& layer) {
  return layer_of(parameter_name(config, layer + ".weight"));
}

/// A tensor of an adapter.
struct Entry {
  std::string ours;
  Shape shape;
  std::string theirs;
  Arrangement arrangement;
};

/// For a layer with a weight of this shape: A, B and any magnitudes.
std::vector<Entry> entries_of(const ModelConfig& config, const Lora& lora, const std::string& layer,
                              const Shape& weight);

/// PEFT adapts a router or a stack of experts as a parameter of a module, with the gates and what
/// they gate as one. The names are those that transformers gives them as it loads.
struct RoutedName {
  std::string module;
  std::string parameter;

  std::string whole() const { return module + "." + parameter; }
};

RoutedName routed_name(const AdapterSites& sites, const std::string& layer);
/// Where two parameters of a module are adapted, the second's wrapper holds the first's.
std::vector<Entry> routed_entries(const AdapterSites& sites, const std::string& layer, int64_t rank,
                                  bool is_wrapped);

/// For a parameter that is held whole.
Entry entry_of(const ModelConfig& config, const std::string& parameter, const Shape& shape);

}  // namespace ingot::peft
