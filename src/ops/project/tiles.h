#pragma once

#include <cstdint>

// How multiply_tiles.cu divides its work and its shared memory.

namespace ingot::tiles {

/// A group takes two halves of this many rows of weights: gates and what they gate, or neighbours.
constexpr uint32_t half_rows = 64;
/// It goes through them in steps of this much of each row.
constexpr uint32_t step_bytes = 128;
constexpr uint32_t max_stages = 8;

/// The floats between the sums of one input and the next's, which spread them over the banks.
constexpr uint32_t sum_stride = 2 * half_rows + 4;
/// What comes before the stages, and keeps them aligned.
constexpr uint32_t header_bytes = 1024;

}  // namespace ingot::tiles
