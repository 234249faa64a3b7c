// The gradients of the groups' matrices, on Hopper: dy^T x over each group's own rows. It works as
// grouped_tiles.cu does, but both operands have a row for each depth.
// targets: hopper
// variants: ELEMENT=bf16 RESULT=bf16|f32
// variants: ELEMENT=f16 RESULT=f32

#include "ops/matmul/grouped_stages.cuh"

namespace {

/// `use` also gets the group's rows. Tiles that run together are of few groups.
template <typename Use>
__device__ void for_own_tiles(const i32* bounds, uint matrix_count, uint height, uint width,
                              Use use) {
  const uint down = (height + tile_rows - 1) / tile_rows;
  const uint across = (width + tile_columns - 1) / tile_columns;
  for (uint number = blockIdx.x; number < matrix_count * down * across; number += gridDim.x) {
    const uint matrix = number / (down * across);
    use(Tile{matrix, number % down * tile_rows, height, number / down % across * tile_columns},
        uint(bounds[matrix]), uint(bounds[matrix + 1]));
  }
}

__device__ void fetch(Tile tile, uint begin, uint end, const Tiles<ELEMENT>& dy,
                      const Tiles<ELEMENT>& x, Shared& shared, Cursor& at) {
  const uint64_t policy = cache_policy(false);
  for (uint first = begin; first < end; first += step_length, at.advance(stage_count)) {
    if (at.round > 0) shared.emptied[at.stage].wait(at.round - 1);
    Barrier& filled = shared.filled[at.stage];
    Stage& stage = shared.stages[at.stage];
    filled.arrive_announcing(sizeof(Stage));
#pragma unroll
    for (uint i = 0; i < 2; ++i) {
      dy.start_copy(stage.rows[i], (tile.first_row + i * step_length) * sizeof(ELEMENT), first,
                    filled, policy);
    }
#pragma unroll
    for (uint i = 0; i < square_count; ++i) {
      x.start_copy(stage.squares[i], (tile.first_column + i * step_length) * sizeof(ELEMENT), first,
                   filled, policy);
    }
  }
}

/// The rows from `count` on are the next group's. A group of warps clears those of its own square.
__device__ void clear_rows(ELEMENT* square, uint count) {
  constexpr uint row_packs = step_length / 8;
  for (uint pack = count * row_packs + threadIdx.x % warp_group_threads;
       pack < step_length * row_packs; pack += warp_group_threads)
    reinterpret_cast<uint4*>(square)[pack] = {};
  publish_shared();
  asm volatile("bar.sync %0, %1;" ::"r"(1 + threadIdx.x / warp_group_threads),
               "n"(warp_group_threads)
               : "memory");
}

__device__ void multiply(Sums& sums, uint depth, Shared& shared, Cursor& at) {
  uint last_stage = 0;
  for (uint first = 0; first < depth; first += step_length, at.advance(stage_count)) {
    shared.filled[at.stage].wait(at.round);
    Stage& stage = shared.stages[at.stage];
    ELEMENT* own = stage.rows[threadIdx.x / warp_group_threads];
    if (depth - first < step_length) clear_rows(own, depth - first);
    const uint left = describe_operand(own, sizeof(stage.rows[0]));
    const uint right = describe_operand(stage.squares, sizeof(stage.squares[0]));
    start_batch(sums, [&] {
#pragma unroll
      for (uint i = 0; i < step_length / 16; ++i)
        start_product<ELEMENT, 1, 1, 1>(sums, left + 128 * i, right + 128 * i);
    });
    finish_earlier_products();
    if (first > 0 && lane() == 0) shared.emptied[last_stage].arrive();
    last_stage = at.stage;
  }
  finish_products(sums);
  if (depth > 0 && lane() == 0) shared.emptied[last_stage].arrive();
}

template <typename Result>
__device__ void store_gradient(const Sums& sums, Tile tile, uint width, Result* y) {
  if constexpr (sizeof(Result) == 2) {
    store(sums, tile, width, false, y);
  } else {
#pragma unroll
    for (uint i = 0; i < tile_columns / 4; ++i) {
      const uint row = tile.first_row + threadIdx.x / 32 * 16 + i % 2 * 8 + lane() / 4;
      const uint column = tile.first_column + i / 2 * 8 + lane() % 4 * 2;
      if (row < tile.end_row && column < width)
        Vector<f32, 2>{sums[i / 2][i % 2 * 2], sums[i / 2][i % 2 * 2 + 1]}.put(y + row * width +
                                                                               column);
    }
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(288, 1) void find_grouped_gradients(
    const __grid_constant__ Tiles<ELEMENT> dy, const __grid_constant__ Tiles<ELEMENT> x,
    uint matrix_count, uint height, uint width, Input<i32> bounds, Output<RESULT> gradients) {
  Shared& shared = prepare_stages();
  Cursor at;
  if (threadIdx.x == multiplier_count) {
    for_own_tiles(bounds.data, matrix_count, height, width, [&](Tile tile, uint begin, uint end) {
      fetch(tile, begin, end, dy, x, shared, at);
    });
  }
  if (threadIdx.x >= multiplier_count) return;
  for_own_tiles(bounds.data, matrix_count, height, width, [&](Tile tile, uint begin, uint end) {
    Sums sums = {};
    multiply(sums, end - begin, shared, at);
    store_gradient(sums, tile, width, gradients.data + size_t{tile.matrix} * height * width);
  });
}
