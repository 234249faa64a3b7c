#pragma once

#include "flag.h"
#include "ingot/train.h"

namespace ingot::cli {

// The flags that `train` and `bench train` share. Each overrides a field of a preset.

Flag preset_flag(Preset& preset);
Flags architecture_flags(ModelConfig& config);
Flags step_flags(StepOptions& options);

/// A new model with the preset's shape, whose context is the one that it is trained at.
Model make_model(const Preset& preset, const Device& device, DType dtype);

}  // namespace ingot::cli
