#pragma once

#include "ingot/storage.h"
#include "ingot/training_step.h"

namespace ingot {

/// Of the optimizer, for each weight of a matrix.
double moment_bytes(const StepOptions& step);

/// What one process needs on its device to train every weight, activations apart.
size_t training_need(const ModelConfig& config, const StepOptions& step, const Storage& storage);

/// With the least streaming that leaves room for activations on the device, or else the most.
Storage fitted_storage(const ModelConfig& config, const StepOptions& step, Storage storage,
                       const Device& device);

}  // namespace ingot
