#pragma once

#include <cstdint>

// How multiply_fp4.cu divides its work and its shared memory.

namespace ingot::fp4 {

/// A group takes this many rows of weights, and each of its warps two halves of `half_rows`: gates
/// and what they gate, or neighbours.
constexpr uint32_t weight_rows = 128;
constexpr uint32_t half_rows = 16;

/// The packs between rows in a stage, which spread them over the banks.
constexpr uint32_t weight_stride = 11;
constexpr uint32_t input_stride = 36;
constexpr uint32_t stage_count = 2;

}  // namespace ingot::fp4
