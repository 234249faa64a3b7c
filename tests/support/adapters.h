#pragma once

#include "ingot/adapter.h"

namespace ingot::testing {

/// Saves an adapter whose change shows in the logits, and returns `base` with it.
Model save_lively_adapter(const Model& base, const LoraOptions& options,
                          const std::filesystem::path& folder);

}  // namespace ingot::testing
