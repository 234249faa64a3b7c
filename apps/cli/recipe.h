#pragma once

#include "flag.h"
#include "ingot/adapter.h"
#include "ingot/train.h"

namespace ingot::cli {

// The flags that `train` and `bench train` share. Each overrides a field of a preset.

Flag preset_flag(Preset& preset);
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

/// Throws unless the device has room to train every weight of such a model, activations apart.
void require_room_to_train(const ModelConfig& config, const StepOptions& step,
                           const Device& device);

}  // namespace ingot::cli
