#pragma once

namespace ingot {

/// Of the square that a group of narrow_tiles.cu takes.
constexpr int fp8_tile_edge = 128;

}  // namespace ingot
