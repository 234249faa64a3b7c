#pragma once

#include <span>

#include "model/outline.h"
#include "model/pass.h"

// Experts that are on another device than their layer.

namespace ingot {

/// As `Pass::mix_experts`. Few rows go to the experts, with their choices. For many, a GPU fetches
/// the experts from the host, uses them once and lets them go.
LayerOutput mix_distant_experts(const LayerInput& input, const Choices& choices,
                                const ExpertWeights& weights, Pass& pass);

/// The room that a device needs to fetch one layer's experts, when it computes in `dtype`.
size_t fetched_bytes(std::span<const TensorOutline> experts, DType dtype, const DeviceInfo& device);

/// The most that it needs for any of a model's layers.
size_t fetched_bytes_on(const Device& device, const Model& model);

}  // namespace ingot
