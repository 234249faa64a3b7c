#pragma once

#include <memory>

#include "ingot/model.h"
#include "model/decoder.h"

// Passes through a model whose layers are on several devices.

namespace ingot {

/// Takes the stream through every layer. `pass` serves those on the stream's device. Each run of
/// layers on another gets a pass of its own, of the kind that `options` ask for.
ResidualStream run_layers(const std::shared_ptr<const Decoder>& decoder, ResidualStream stream,
                          Pass& pass, const ForwardOptions& options);

}  // namespace ingot
