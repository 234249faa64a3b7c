#pragma once

#include "flag.h"
#include "ingot/adapter.h"
#include "ingot/train.h"

namespace ingot::cli {

// The flags that `train` and `bench train` share. Each overrides a field of a preset.

Flag preset_flag(Preset& preset);
/// `recipe_for` gives the preset of the file's model.
Flag config_flag(Preset& preset, Preset (*recipe_for)(std::string name, ModelConfig));
Flags architecture_flags(ModelConfig& config);
Flags step_flags(StepOptions& options);
Flag vocabulary_flag(int64_t& target);

/// Adds each of a list of patterns, which commas separate.
Flag patterns_flag(std::string name, std::vector<std::string>& target, std::string help);

struct LoraChoice {
  bool is_wanted = false;
  LoraOptions options;
};

Flags lora_flags(LoraChoice& choice);

/// The preset's shape, with the context that it is trained at.
ModelConfig config_of(const Preset& preset);

struct StorageChoice {
  DType weights = DType::f32;
  std::optional<Streaming> streaming;
  bool shards = false;

  bool is_usual() const { return weights == DType::f32 && !streaming && !shards; }
  /// Without a group, there is nothing to shard.
  Storage as_given(const StepOptions& step) const;
  /// To train every weight of such a model. If it `may_stream`, it does so where that is needed,
  /// and says so. Throws unless the device then has room, activations apart.
  Storage fitted(const ModelConfig& config, const StepOptions& step, const Device& device,
                 bool may_stream) const;
};

Flags storage_flags(StorageChoice& choice);

}  // namespace ingot::cli
