#pragma once

#include <cstdint>

// How grouped_tiles.cu divides its work and its shared memory.

namespace ingot::grouped_tiles {

constexpr uint32_t tile_rows = 128;
constexpr uint32_t tile_columns = 256;
/// Of the depth. It is also the edge of the squares in which matrices arrive.
constexpr uint32_t step_length = 64;
constexpr uint32_t stage_count = 4;

/// What comes before the stages, and keeps them aligned.
constexpr uint32_t header_bytes = 1024;
constexpr uint32_t shared_bytes =
    header_bytes + stage_count * (tile_rows + tile_columns) * step_length * 2;

}  // namespace ingot::grouped_tiles
