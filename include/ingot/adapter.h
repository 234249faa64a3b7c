#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ingot/model.h"
#include "ingot/tokenizer.h"

// LoRA adapters. An adapted model shares the weights of its base, frozen. They may be quantized.

namespace ingot {

/// Patterns are as for `LoadOptions::frozen`.
struct LoraOptions {
  int64_t rank = 8;
  float alpha = 0;  ///< The change is scaled by alpha over the rank. 0 means twice the rank.
  bool rank_stabilized = false;  ///< Divides by the rank's square root instead.
  /// Empty, or "all-linear", means all the linear layers of the blocks. The embeddings and the
  /// output are adapted only if they are named, as are a mixture's "experts" and "routers".
  std::vector<std::string> targets;
  std::vector<std::string> excluded;  ///< Among those.
  std::string base_name;              ///< Saved with the adapter.
  uint64_t seed = 0;

  bool is_decomposed = false;  ///< DoRA.
  /// Patterns with other ranks; the first that matches counts. An `alpha` of 0 is twice each rank.
  std::vector<std::pair<std::string, int64_t>> ranks = {};
  /// Parameters that are trained whole, and saved with the adapter.
  std::vector<std::string> replaced = {};
  /// Ids from `first_new_token` on, whose rows start as the mean of the earlier ones. The
  /// embeddings and the output then grow as needed, and are trained whole.
  int64_t first_new_token = 0;
  int64_t new_token_count = 0;
};

/// With a new, trainable adapter, which changes nothing yet.
Model add_adapter(const Model& base, const LoraOptions& options = {});

struct LoadAdapterOptions {
  bool trainable = false;
};

/// From a folder in PEFT's format, a GGUF of llama.cpp's, or a hub name.
Model load_adapter(const Model& base, const ModelSource& source,
                   const LoadAdapterOptions& options = {});

/// The base's, unless the adapter brings new tokens.
Tokenizer load_tokenizer(const ModelSource& base, const std::optional<ModelSource>& adapter);

/// If the source is an adapter in PEFT's format and no model: the name of the one that it was made
/// for.
std::optional<std::string> base_of_adapter(const ModelSource& source);

struct NamedAdapter {
  std::string name;
  ModelSource source;
};

/// With adapters of the blocks' linear layers, without DoRA, among which each reply of an Engine
/// chooses, by `GenerateOptions::adapter`, also within one step. They are held in the model's type,
/// each with the largest rank of all. Nothing else that is done with the model sees them.
Model load_adapters(const Model& base, const std::vector<NamedAdapter>& adapters);
std::vector<std::string> adapter_names(const Model& model);

/// Writes adapter_config.json and adapter_model.safetensors, each atomically, as PEFT reads them.
void save_adapter(const Model& model, const std::filesystem::path& folder);

}  // namespace ingot
