// The product of groups on CUDA's tensor cores. A block makes 128 x 128 results, and each of its
// four warps 32 columns of all rows, so that a group of few rows spares every warp alike. Two slabs
// are on their way while a third is used. Sizes and strides are whole packs, and there is no bias.
// specializes: grouped_matmul
// variants: ELEMENT=bf16 RESULT=bf16 A_DEEP=1 B_DEEP=0|1
// variants: ELEMENT=f16 RESULT=f16 A_DEEP=1 B_DEEP=0|1
// variants: ELEMENT=bf16|f16 RESULT=f32 A_DEEP=0 B_DEEP=0

#include "kernels/constants/matmul_tile.h"
#include "kernels/grouped_matmul.h"
#include "ops/shared/tensor_cores.cuh"

using ingot::kernels::Groups;
using ingot::kernels::Operand;
using ingot::kernels::Product;

namespace {

constexpr uint edge = ingot::slang::matmul_tile::edge;
constexpr uint slab_depth = 32;
constexpr uint stage_count = 3;
constexpr uint thread_count = 128;

/// One operand of a tile: its first element, and how much of it exists from there.
struct Source {
  const ELEMENT* first;
  uint line_stride;
  uint outer_count;
};

/// Keeps the orientation that its operand has in memory. The packs of each line are shuffled, so
/// that the rows of an 8 x 8 matrix fall in different banks.
template <bool Deep>
struct Slab {
  static constexpr uint line_packs = (Deep ? slab_depth : edge) / 8;

  uint4 packs[edge * slab_depth / 8];

  __device__ uint4* at(uint line, uint pack) {
    return &packs[line * line_packs + (pack ^ (Deep ? line / 2 % 4 : line % 8))];
  }

  __device__ void start(Source source, uint first_depth, uint depth_count) {
#pragma unroll
    for (uint first = 0; first < edge * slab_depth / 8; first += thread_count) {
      const uint line = (first + threadIdx.x) / line_packs;
      const uint pack = threadIdx.x % line_packs;
      const uint outer = Deep ? line : 8 * pack;
      const uint depth = first_depth + (Deep ? 8 * pack : line);
      const bool exists = outer < source.outer_count && depth < depth_count;
      const uint index =
          Deep ? outer * source.line_stride + depth : depth * source.line_stride + outer;
      start_copy<16>(at(line, pack), source.first + (exists ? index : 0), exists);
    }
  }

  /// 16 x 16 elements, as a left operand.
  __device__ void load(uint (&registers)[4], uint first_outer, uint first_depth) {
    const uint outer = first_outer + (lane() & 8);
    const uint depth = first_depth + lane() / 16 * 8;
    load_matrices<!Deep>(
        registers, Deep ? at(outer + lane() % 8, depth / 8) : at(depth + lane() % 8, outer / 8));
  }
};

/// As GroupTile in groups.slang.
struct Tile {
  Source a;
  Source b;
  RESULT* c;
  uint depth_count;
};

/// False for a block that has no tile.
__device__ bool find_tile(Tile& tile, Product product, Operand a_layout, Operand b_layout,
                          Groups groups, const i32* bounds, const ELEMENT* a, const ELEMENT* b,
                          RESULT* c) {
  const auto bound_of = [&](uint index) {
    return min(max(uint(bounds[index]), groups.first_row) - groups.first_row,
               A_DEEP ? product.m : product.k);
  };
  const uint across = (product.n + edge - 1) / edge;
  const uint column = group_index() % across * edge;
  const uint number = group_index() / across;
  if (!A_DEEP) {
    const uint down = (product.m + edge - 1) / edge;
    const uint index = number / down;
    if (index >= product.batch_count) return false;
    const uint row = number % down * edge;
    const uint first = bound_of(index);
    tile = {{a + first * a_layout.depth_stride + row, a_layout.depth_stride, product.m - row},
            {b + first * b_layout.depth_stride + column, b_layout.depth_stride, product.n - column},
            c + index * product.c_batch_stride + row * product.c_stride + column,
            bound_of(index + 1) - first};
    return true;
  }

  uint index = 0;
  for (uint end = product.batch_count; end - index > 1;) {
    const uint middle = (index + end) / 2;
    (bound_of(middle) / edge + middle <= number ? index : end) = middle;
  }
  const uint start = bound_of(index) / edge + index;
  const uint row = bound_of(index) + (number - start) * edge;
  const uint end = bound_of(index + 1);
  tile = {{a + row * a_layout.outer_stride, a_layout.outer_stride, end - row},
          {b + index * b_layout.batch_stride + column * b_layout.outer_stride,
           B_DEEP ? b_layout.outer_stride : b_layout.depth_stride, product.n - column},
          c + row * product.c_stride + column,
          product.k};
  return number >= start && row < end;
}

template <typename Result>
__device__ void store_pair(Result* place, float low, float high, bool accumulates) {
  if constexpr (sizeof(Result) == sizeof(float)) {
    float2& pair = *reinterpret_cast<float2*>(place);
    pair = accumulates ? float2{pair.x + low, pair.y + high} : float2{low, high};
  } else {
    const auto pair = accumulates ? Vector<Result, 2>::at(place) : Vector<Result, 2>{};
    *reinterpret_cast<uint*>(place) = Result::pack(pair[0] + low, pair[1] + high);
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(128, 2) void grouped_matmul_mma(
    Product product, Operand a_layout, Operand b_layout, Groups groups, Input<i32> bounds,
    Input<ELEMENT> a, Input<ELEMENT> b, Input<f32> bias, Output<RESULT> c) {
  Tile tile;
  if (!find_tile(tile, product, a_layout, b_layout, groups, bounds.data, a.data, b.data, c.data)) {
    return;
  }
  __shared__ Slab<A_DEEP> a_slabs[stage_count];
  __shared__ Slab<B_DEEP> b_slabs[stage_count];
  const auto start = [&](uint number) {
    if (number * slab_depth < tile.depth_count) {
      a_slabs[number % stage_count].start(tile.a, number * slab_depth, tile.depth_count);
      b_slabs[number % stage_count].start(tile.b, number * slab_depth, tile.depth_count);
    }
    close_copies();
  };
  for (uint number = 0; number < stage_count - 1; ++number) start(number);

  const uint first_column = threadIdx.x / 32 * 32;
  float sums[edge / 16][4][4] = {};
  for (uint number = 0; number * slab_depth < tile.depth_count; ++number) {
    finish_earlier_copies<stage_count - 2>();
    start(number + stage_count - 1);
    uint columns[slab_depth / 16][2][4];
#pragma unroll
    for (uint i = 0; i < slab_depth / 8; ++i) {
      b_slabs[number % stage_count].load(columns[i / 2][i % 2], first_column + i % 2 * 16,
                                         i / 2 * 16);
    }
#pragma unroll
    for (uint pair = 0; pair < edge / 16; pair += 2) {
      if (16 * pair >= tile.a.outer_count) break;
#pragma unroll
      for (uint i = 0; i < slab_depth / 8; ++i) {
        uint rows[4];
        a_slabs[number % stage_count].load(rows, 16 * (pair + i % 2), i / 2 * 16);
#pragma unroll
        for (uint j = 0; j < 4; ++j) {
          const uint(&right)[4] = columns[i / 2][j / 2];
          ELEMENT::multiply_add(sums[pair + i % 2][j], rows, right[j % 2], right[j % 2 + 2]);
        }
      }
    }
  }

#pragma unroll
  for (uint i = 0; i < edge / 8; ++i) {
    const uint row = 8 * i + lane() / 4;
#pragma unroll
    for (uint j = 0; j < 4; ++j) {
      const uint column = first_column + 8 * j + lane() % 4 * 2;
      if (row >= tile.a.outer_count || column >= tile.b.outer_count) continue;
      const float* pair = &sums[i / 2][j][i % 2 * 2];
      store_pair(tile.c + row * product.c_stride + column, pair[0], pair[1], product.accumulates);
    }
  }
}
