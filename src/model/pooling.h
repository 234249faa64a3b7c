#pragma once

#include "formats/gguf.h"
#include "ingot/embed.h"

namespace ingot {

/// Whether the model says how to pool, even in a way that is not implemented.
bool declares_pooling(const ModelSource& source);

/// Passes the source's pooling on to a GGUF of the model.
void write_pooling(const ModelSource& source, const ModelConfig& config, GgufMetadata& metadata);

}  // namespace ingot
