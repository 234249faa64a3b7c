#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "ingot/model.h"

// LoRA adapters. An adapted model shares the weights of its base, frozen. They may be quantized.

namespace ingot {

/// Patterns are as for `LoadOptions::frozen`.
struct LoraOptions {
  int64_t rank = 8;
  float alpha = 0;  ///< The change is scaled by alpha over the rank. 0 means twice the rank.
  bool rank_stabilized = false;       ///< Divides by the rank's square root instead.
  std::vector<std::string> targets;   ///< Empty means all the linear layers of the blocks.
  std::vector<std::string> excluded;  ///< Among those.
  std::string base_name;              ///< Saved with the adapter.
  uint64_t seed = 0;
};

/// With a new, trainable adapter, which changes nothing yet.
Model add_adapter(const Model& base, const LoraOptions& options = {});

struct LoadAdapterOptions {
  bool trainable = false;
};

/// From a folder in PEFT's format, a GGUF of llama.cpp's, or a hub name.
Model load_adapter(const Model& base, const ModelSource& source,
                   const LoadAdapterOptions& options = {});

struct NamedAdapter {
  std::string name;
  ModelSource source;
};

/// With adapters among which each reply of an Engine chooses, by `GenerateOptions::adapter`, also
/// within one step. They are held in the model's type, each with the largest rank of all. Nothing
/// else that is done with the model sees them.
Model load_adapters(const Model& base, const std::vector<NamedAdapter>& adapters);
std::vector<std::string> adapter_names(const Model& model);

/// Writes adapter_config.json and adapter_model.safetensors, each atomically, as PEFT reads them.
void save_adapter(const Model& model, const std::filesystem::path& folder);

}  // namespace ingot
