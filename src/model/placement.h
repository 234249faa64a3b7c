#pragma once

#include <optional>
#include <string_view>

#include "ingot/placement.h"

namespace ingot {

/// The layer that a parameter of this name belongs to, unless it is outside the first `count`.
std::optional<size_t> layer_of_parameter(std::string_view name, size_t count);

/// Whether a parameter of this name goes to its layer's `experts_device`.
bool is_of_experts(std::string_view name);

const Device& device_for(const Placement& placement, std::string_view parameter);

/// How one of a model's devices holds its share of a model that is loaded with `options`.
LoadOptions options_on(const Device& device, const Device& first, LoadOptions options);

}  // namespace ingot
