#pragma once

#include "ingot/placement.h"
#include "model/outline.h"

namespace ingot {

/// `place_model`, for a model whose weights need not be at hand.
Placement place_outline(const ModelOutline& model, const std::vector<Device>& devices,
                        const LoadOptions& options, const EngineOptions& engine,
                        size_t spare_bytes = 0);

}  // namespace ingot
