#pragma once

// What Hopper's kernels for groups share: the stages of operands, and storing a tile in 16 bits.

#include "ops/matmul/grouped_tiles.h"
#include "ops/shared/hopper.cuh"

using namespace ingot::grouped_tiles;

constexpr uint multiplier_count = 2 * warp_group_threads;
constexpr uint square_count = tile_columns / step_length;

struct Stage {
  ELEMENT rows[2][tile_rows / 2 * step_length];
  ELEMENT squares[square_count][step_length * step_length];
};

struct Shared {
  Barrier filled[stage_count];
  Barrier emptied[stage_count];
  alignas(header_bytes) Stage stages[stage_count];
};
static_assert(sizeof(Shared) == shared_bytes);

struct Tile {
  uint matrix;
  uint first_row;
  uint end_row;
  uint first_column;
};

__device__ inline uint steps_in(uint depth) { return (depth + step_length - 1) / step_length; }

using Sums = float[tile_columns / 8][4];

/// The four lanes of a row each have a word of four packs, and get one whole pack.
__device__ inline void gather_pack(uint (&words)[4]) {
#pragma unroll
  for (uint distance = 1; distance < 4; distance *= 2) {
    const bool is_high = (lane() & distance) != 0;
#pragma unroll
    for (uint i = 0; i < 4; ++i) {
      if ((i & distance) != 0) continue;
      const uint got =
          __shfl_xor_sync(whole_warp, is_high ? words[i] : words[i + distance], distance);
      words[i] = is_high ? got : words[i];
      words[i + distance] = is_high ? words[i + distance] : got;
    }
  }
}

__device__ inline void store(const Sums& sums, Tile tile, uint width, bool accumulates,
                             ELEMENT* y) {
  using Pack = Vector<ELEMENT, 8>;
#pragma unroll
  for (uint i = 0; i < tile_columns / 16; ++i) {
    const uint first_block = i / 2 * 4;
    const uint half = i % 2;
    uint words[4];
#pragma unroll
    for (uint j = 0; j < 4; ++j)
      words[j] =
          ELEMENT::pack(sums[first_block + j][2 * half], sums[first_block + j][2 * half + 1]);
    gather_pack(words);
    const uint row = tile.first_row + threadIdx.x / 32 * 16 + 8 * half + lane() / 4;
    const uint column = tile.first_column + 8 * (first_block + lane() % 4);
    if (row >= tile.end_row || column >= width) continue;
    ELEMENT* place = y + size_t{row} * width + column;
    if (accumulates) {
      const Pack earlier = Pack::at(place);
#pragma unroll
      for (uint j = 0; j < 4; ++j) {
        words[j] = ELEMENT::pack(earlier[2 * j] + widen(ELEMENT{uint16_t(words[j])}),
                                 earlier[2 * j + 1] + widen(ELEMENT{uint16_t(words[j] >> 16)}));
      }
    }
    *reinterpret_cast<uint4*>(place) = {words[0], words[1], words[2], words[3]};
  }
}

/// The whole block calls this.
__device__ inline Shared& prepare_stages() {
  extern __shared__ __align__(header_bytes) uint4 room[];
  Shared& shared = *reinterpret_cast<Shared*>(room);
  if (threadIdx.x == multiplier_count) {
    for (uint stage = 0; stage < stage_count; ++stage) {
      shared.filled[stage].prepare(1);
      shared.emptied[stage].prepare(multiplier_count / 32);
    }
    publish_shared();
  }
  __syncthreads();
  return shared;
}
