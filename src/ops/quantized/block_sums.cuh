#pragma once

// A block of 256 weights in each of 16 rows, times TILES tiles of digits. Codes go into the
// products as bytes, and the sums within a block are exact. core/*_blocks.h has the layouts.
//
// In a format's `add`, `staged` has the 16 rows, of which this lane's two start `offset` bytes
// into theirs, and `input` is the lane's first pack of the block's digits.

#include "ops/quantized/digits.cuh"

/// A lane's sums for a tile: two columns of one row, and of the row eight further down.
using Sums = float[TILES][4];

__device__ inline float column_scale(uint4 extras, uint i) {
  return __uint_as_float(i % 2 == 0 ? extras.z : extras.w);
}

/// Blocks of `Bytes`, which start at a multiple of any power of two that divides that.
template <uint Bytes, const digits::Staging& Room>
struct BlockFormat {
  static constexpr uint block_bytes = Bytes;
  static constexpr uint alignment = Bytes % 16 == 0 ? 16 : Bytes & -Bytes;
  static constexpr uint copied_packs = (16 - alignment + Bytes + 15) / 16;
  static constexpr uint row_packs = Room.row_packs;
  static constexpr uint stage_count = Room.count;
};

/// Shifted so that bit `from` becomes bit `to`.
__device__ inline uint moved(uint word, uint from, uint to) {
  return from < to ? word << (to - from) : word >> (from - to);
}
