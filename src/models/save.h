#pragma once

#include "formats/file.h"
#include "ingot/model.h"
#include "models/host_tensor.h"

namespace ingot {

/// `save_model` for parameters that were read earlier. It touches no device.
void write_model(const ModelConfig& config, const HostTensors& parameters, const Path& folder);

}  // namespace ingot
