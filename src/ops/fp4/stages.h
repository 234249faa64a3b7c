#pragma once

#include <cstdint>

// How the two products for MXFP4 divide their work and their shared memory.

namespace ingot::fp4 {

constexpr uint32_t block_length = 32;
constexpr uint32_t block_bytes = 17;

/// A warp takes a strip of rows, and a step of eight blocks of each, at a time.
constexpr uint32_t strip_rows = 16;
constexpr uint32_t step_length = 8 * block_length;
constexpr uint32_t step_bytes = 8 * block_bytes;

namespace tiles {
/// Of a group. Each warp has two strips: gates and what they gate, or neighbours.
constexpr uint32_t weight_rows = 128;
constexpr uint32_t stage_count = 2;
/// The packs between rows in a stage, which spread them over the banks.
constexpr uint32_t weight_stride = 11;
constexpr uint32_t input_stride = 36;
}  // namespace tiles

namespace strips {
/// A group has a warp for each step of the depth.
constexpr uint32_t warp_count = 12;
constexpr uint32_t input_rows = 8;
/// A group that takes more loads its inputs less often, and leaves a longer tail.
constexpr uint32_t max_strips = 16;
/// With more, two groups would not fit a multiprocessor.
constexpr uint32_t stage_count = 3;
constexpr uint32_t stage_bytes = strip_rows * warp_count * step_bytes;
}  // namespace strips

}  // namespace ingot::fp4
