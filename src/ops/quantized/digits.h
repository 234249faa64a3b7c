#pragma once

#include <cstdint>

// Inputs for the integer tensor cores. Each block of 256 values of a row is scaled to whole
// numbers, which are written in balanced digits of 8 bits: three for f32, and two for 16-bit types.
// Each digit of a row is a column of its own, with a scale for each block, and eight columns make a
// tile.
//
// The digits are i32 [pass, block, tile, part, lane, 4], in the order of `mma`'s right operand.
// Lane 4 * column + t has values 16 * i + 4 * t onwards in its i-th word of the first four parts.
// Its fifth has the sums of groups 2 * t and 2 * t + 1 as f16 pairs, split at 64 to be exact, and
// then the scales of columns 2 * t and 2 * t + 1.

namespace ingot::digits {

constexpr uint32_t block_length = 256;
constexpr uint32_t tile_columns = 8;
constexpr uint32_t tile_packs = 5 * 32;

constexpr uint32_t wide_count = 3;
constexpr uint32_t narrow_count = 2;

/// A warp of the product takes this many rows of weights at a time.
constexpr uint32_t weight_rows = 16;

/// How it holds their blocks in shared memory.
struct Staging {
  uint32_t row_packs;  ///< An odd number spreads the rows over the banks.
  uint32_t count;  ///< More hide more latency, and leave less room for the next kernel to start.
};
constexpr Staging q3_k_staging{9, 3};
constexpr Staging q4_k_staging{9, 3};
constexpr Staging q5_k_staging{11, 2};
constexpr Staging q6_k_staging{15, 2};
constexpr Staging iq4_xs_staging{9, 3};

}  // namespace ingot::digits
