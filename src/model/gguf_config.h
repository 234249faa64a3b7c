#pragma once

#include "model/setting.h"

// A model's settings in a GGUF's metadata.

namespace ingot {

/// Refuses, by name, every setting that changes the maths and is not implemented.
ModelConfig read_gguf_config(const Gguf& file);

/// Returns what does not go into the metadata.
GgufWriter write_gguf_config(const ModelConfig& config, GgufMetadata& metadata);

}  // namespace ingot
