#pragma once

#include <cstdint>

// How attend_by_row.cu and attend_by_tile.cu divide their work. A line is one query head of one
// row.

namespace ingot::page_tiles {

enum class RowType : uint32_t { f32, bf16, f16 };

/// By row, a group takes up to this many lines that share their keys.
constexpr uint32_t row_lines = 8;
/// A split is no shorter than this, so a short sequence leaves most of a long one's splits empty.
constexpr uint32_t least_split_keys = 256;

/// By tile, a group takes this many.
constexpr uint32_t tile_lines = 128;

/// The keys that it takes at a time: what fits the registers on Hopper, and elsewhere the 99 KiB of
/// shared memory that every GPU has.
template <uint32_t HeadSize, bool OnHopper>
constexpr uint32_t tile_keys = HeadSize > 128 ? (OnHopper ? 64 : 16) : (OnHopper ? 128 : 64);

}  // namespace ingot::page_tiles
