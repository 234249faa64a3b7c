#pragma once

#include "ops/shared/tensor_cores.cuh"

/// For a whole group: the matrix of a stack that has the tile of rows with this number, and the
/// start and the end of its rows from there on. Tiles are numbered as in groups.slang, and one that
/// does not exist has no rows. `found` is in shared memory.
template <uint Rows>
__device__ uint3 find_stack_tile(const i32* bounds, uint matrix_count, uint number, uint3& found) {
  if (threadIdx.x == 0) found = {};
  wait_for_earlier();
  __syncthreads();
  for (uint matrix = threadIdx.x; matrix < matrix_count; matrix += blockDim.x) {
    const uint begin = bounds[matrix];
    const uint end = bounds[matrix + 1];
    const int tile = number - (begin / Rows + matrix);
    if (tile >= 0 && begin + tile * Rows < end) found = {matrix, begin + tile * Rows, end};
  }
  __syncthreads();
  return found;
}
