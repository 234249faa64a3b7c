// The product of groups of many rows, on Hopper. Each multiprocessor takes tiles in turn. One warp
// has the copy engine stream their operands through shared memory, so the next tile's arrive while
// two groups of warps store the last. A second product, such as an adapter's, lengthens the depth.
// Matrices have a row for each column of the result if they are DEEP, and else for each depth.
// targets: hopper
// variants: ELEMENT=bf16|f16 DEEP=0|1

#include "ops/matmul/grouped_stages.cuh"

namespace {

/// Tiles that follow each other share their columns of one matrix.
template <typename Use>
__device__ void for_own_tiles(const i32* bounds, uint matrix_count, uint width, Use use) {
  const uint across = (width + tile_columns - 1) / tile_columns;
  uint number = blockIdx.x;
  for (uint matrix = 0; matrix < matrix_count; ++matrix) {
    const uint begin = bounds[matrix];
    const uint end = bounds[matrix + 1];
    const uint down = (end - begin + tile_rows - 1) / tile_rows;
    for (; number < down * across; number += gridDim.x)
      use(Tile{matrix, begin + number % down * tile_rows, end, number / down * tile_columns});
    number -= down * across;
  }
}

/// For one thread. Beyond its depth `x` reads as zeros, so the next matrix there does no harm.
__device__ void fetch(Tile tile, const Tiles<ELEMENT>& x, const Tiles<ELEMENT>& matrices,
                      uint depth, uint width, Shared& shared, Cursor& at) {
  const uint64_t policy = cache_policy(false);
  for (uint first = 0; first < depth; first += step_length, at.advance(stage_count)) {
    if (at.round > 0) shared.emptied[at.stage].wait(at.round - 1);
    Barrier& filled = shared.filled[at.stage];
    Stage& stage = shared.stages[at.stage];
    filled.arrive_announcing(sizeof(Stage));
    x.start_copy(stage.rows, first * sizeof(ELEMENT), tile.first_row, filled, policy);
#pragma unroll
    for (uint i = 0; i < square_count; ++i) {
      const uint column = tile.first_column + i * step_length;
      matrices.start_copy(stage.squares[i], (DEEP ? first : column) * sizeof(ELEMENT),
                          DEEP ? tile.matrix * width + column : tile.matrix * depth + first, filled,
                          policy);
    }
  }
}

__device__ void multiply(Sums& sums, uint step_count, Shared& shared, Cursor& at) {
  uint last_stage = 0;
  for (uint step = 0; step < step_count; ++step, at.advance(stage_count)) {
    shared.filled[at.stage].wait(at.round);
    const Stage& stage = shared.stages[at.stage];
    const uint left = describe_operand(stage.rows[threadIdx.x / warp_group_threads]);
    const uint right = describe_operand(stage.squares, DEEP ? 16 : sizeof(stage.squares[0]));
    start_batch(sums, [&] {
#pragma unroll
      for (uint i = 0; i < step_length / 16; ++i)
        start_product<ELEMENT, 1, !DEEP>(sums, left + 2 * i, right + (DEEP ? 2 : 128) * i);
    });
    finish_earlier_products();
    if (step > 0 && lane() == 0) shared.emptied[last_stage].arrive();
    last_stage = at.stage;
  }
  finish_products(sums);
  if (lane() == 0) shared.emptied[last_stage].arrive();
}

}  // namespace

/// `bias` is `[matrices, width]`, or null. Without a second product its depth is 0.
extern "C" __global__ __launch_bounds__(288, 1) void multiply_grouped_tiles(
    const __grid_constant__ Tiles<ELEMENT> x, const __grid_constant__ Tiles<ELEMENT> matrices,
    const __grid_constant__ Tiles<ELEMENT> second_x,
    const __grid_constant__ Tiles<ELEMENT> second_matrices, uint matrix_count, uint width,
    uint depth, uint second_depth, uint accumulates, Input<i32> bounds, Input<f32> bias,
    Output<ELEMENT> y) {
  Shared& shared = prepare_stages();
  Cursor at;
  if (threadIdx.x == multiplier_count) {
    for_own_tiles(bounds.data, matrix_count, width, [&](Tile tile) {
      fetch(tile, x, matrices, depth, width, shared, at);
      fetch(tile, second_x, second_matrices, second_depth, width, shared, at);
    });
  }
  if (threadIdx.x >= multiplier_count) return;
  for_own_tiles(bounds.data, matrix_count, width, [&](Tile tile) {
    Sums sums;
#pragma unroll
    for (uint j = 0; j < tile_columns / 8; ++j) {
      const uint column = tile.first_column + 8 * j + lane() % 4 * 2;
      Vector<f32, 2> start{};
      if (bias.data != nullptr && column < width)
        start = Vector<f32, 2>::at(bias.data + tile.matrix * width + column);
#pragma unroll
      for (uint i = 0; i < 4; ++i) sums[j][i] = start[i % 2];
    }
    multiply(sums, steps_in(depth) + steps_in(second_depth), shared, at);
    store(sums, tile, width, accumulates != 0, y.data);
  });
}
