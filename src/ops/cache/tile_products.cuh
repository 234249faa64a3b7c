#pragma once

// The two products of attend_by_tile.cu, for each warp's 16 lines. On Hopper they run on while the
// warp does other work, until `finish_products`. Elsewhere they are done when they return.

#include "ops/cache/pages.cuh"
#if HOPPER
#include "ops/shared/hopper.cuh"
#endif

using ingot::page_tiles::tile_lines;
constexpr uint tile_keys = ingot::page_tiles::tile_keys<HEAD_SIZE, HOPPER>;
constexpr uint head_packs = HEAD_SIZE / 8;

/// f16 heads in shared memory, in panels of 64 columns that are laid out as hopper.cuh asks.
template <uint Rows>
struct Tile {
  uint4 packs[HEAD_SIZE / 64][Rows][8];

  __device__ uint4* at(uint row, uint pack) { return &packs[pack / 8][row][pack % 8 ^ row % 8]; }
};

using Scores = float[tile_keys / 8][4];
using Weights = uint[tile_keys / 16][4];
using Results = float[head_packs][4];

#if HOPPER

__device__ inline void start_scores(Scores& scores, Tile<tile_lines>& queries,
                                    Tile<tile_keys>& keys) {
  const uint left = describe_operand(
      queries.at(__shfl_sync(whole_warp, threadIdx.x / warp_group_threads, 0) * 64, 0));
  const uint right = describe_operand(&keys);
  start_batch(scores, [&] {
    start_product<f16, 0>(scores, left, right);
#pragma unroll
    for (uint pack = 2; pack < head_packs; pack += 2) {
      start_product<f16, 1>(scores, left + (pack / 8 * 8 * tile_lines + pack % 8),
                            right + (pack / 8 * 8 * tile_keys + pack % 8));
    }
  });
}

__device__ inline void start_results(Results& results, const Weights& weights,
                                     Tile<tile_keys>& values) {
  const uint right = describe_operand(&values, sizeof values.packs[0]);
  start_batch(results, [&] {
#pragma unroll
    for (uint j = 0; j < tile_keys / 16; ++j) start_weighing(results, weights[j], right + 128 * j);
  });
}

#else

__device__ inline void start_scores(Scores& scores, Tile<tile_lines>& queries,
                                    Tile<tile_keys>& keys) {
#pragma unroll
  for (uint i = 0; i < tile_keys / 2; ++i) scores[i / 4][i % 4] = 0;
#pragma unroll
  for (uint pack = 0; pack < head_packs; pack += 2) {
    uint left[4];
    load_matrices<false>(left, queries.at(threadIdx.x / 32 * 16 + lane() % 16, pack + lane() / 16));
#pragma unroll
    for (uint j = 0; j < tile_keys / 8; j += 2) {
      uint right[4];
      load_matrices<false>(right,
                           keys.at(8 * j + lane() % 8 + lane() / 16 * 8, pack + lane() / 8 % 2));
      f16::multiply_add(scores[j], left, right[0], right[1]);
      f16::multiply_add(scores[j + 1], left, right[2], right[3]);
    }
  }
}

__device__ inline void start_results(Results& results, const Weights& weights,
                                     Tile<tile_keys>& values) {
#pragma unroll
  for (uint j = 0; j < tile_keys / 16; ++j) {
#pragma unroll
    for (uint pack = 0; pack < head_packs; pack += 2) {
      uint right[4];
      load_matrices<true>(right, values.at(16 * j + lane() % 16, pack + lane() / 16));
      f16::multiply_add(results[pack], weights[j], right[0], right[1]);
      f16::multiply_add(results[pack + 1], weights[j], right[2], right[3]);
    }
  }
}

template <typename Sums>
__device__ void finish_products(Sums&) {}
__device__ inline void publish_shared() {}

#endif
