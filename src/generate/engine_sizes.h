#pragma once

#include <optional>

#include "generate/runner.h"
#include "ingot/engine.h"

// How large an engine is, and what that takes on each device.

namespace ingot {

/// Without a share of the memory: models allow contexts whose cache would take tens of gigabytes.
constexpr int64_t default_context = 8192;

/// Throws if an option is out of its range, for a model on that device.
void check_ranges(const Device& device, const EngineOptions& options);

/// Fills in the defaults, for memory that has room for `affordable_tokens`, if that is known.
EngineOptions with_sizes(const ModelConfig& config, EngineOptions options,
                         std::optional<int64_t> affordable_tokens, int64_t bindable_tokens);

/// Checks the options, and fills in their defaults from what the model's devices have free.
EngineOptions completed(const Model& model, EngineOptions options);

/// Whether `memory_bytes` bounds one of the devices of a model whose own is `first`.
bool is_capped(const Device& device, const Device& first, const EngineOptions& options);

size_t weight_bytes_on(const Device& device, const Model& model);

/// The state of any draft, and the bound on its steps, for options that have their sizes.
size_t draft_bytes(const EngineOptions& options, const Runner::Options& runner, bool with_steps);

}  // namespace ingot
