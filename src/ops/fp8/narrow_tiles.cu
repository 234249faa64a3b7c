// A matrix as fp8 with one scale, by rows and by columns: one kernel finds its largest magnitude,
// and the other writes the bytes. A thread has 8 x 8 values, which it transposes in its registers.
// With GATING 1 the matrix is SwiGLU of `x` and `up`. With 2 it is that function's two gradients,
// the second of which goes to `up_rows` and `up_columns`. Neither is ever stored in 16 bits.
// targets: cuda89 cuda90
// variants: ELEMENT=bf16|f32 GATING=0
// variants: ELEMENT=bf16 GATING=1|2

#include "kernels/constants/slots.h"
#include "ops/fp8/tile_edge.h"
#include "ops/shared/tensor_cores.cuh"

namespace {

template <typename Element, int Gating>
struct Square {
  static constexpr uint matrix_count = Gating == 2 ? 2 : 1;

  /// A warp has 32 rows of 64, so that it fills whole sectors both ways.
  __device__ Square(uint tile, uint width) {
    const uint across = (width + ingot::fp8_tile_edge - 1) / ingot::fp8_tile_edge;
    const uint warp = threadIdx.x / 32;
    row = tile / across * ingot::fp8_tile_edge + warp / 2 * 32 + lane() / 8 * 8;
    column = tile % across * ingot::fp8_tile_edge + warp % 2 * 64 + lane() % 8 * 8;
  }

  /// Rows beyond the last repeat it.
  __device__ void read(float (&values)[matrix_count][8], uint i, uint row_count, uint stride,
                       uint dy_stride, const Element* x, const Element* up,
                       const Element* dy) const {
    using Pack = Vector<Element, 8>;
    const uint line = min(row + i, row_count - 1);
    const Pack own = Pack::at(x + line * stride + column);
    const Pack ups = Gating > 0 ? Pack::at(up + line * stride + column) : Pack{};
    const Pack upstream = Gating > 1 ? Pack::at(dy + line * dy_stride + column) : Pack{};
#pragma unroll
    for (uint j = 0; j < 8; ++j) {
      const float sigmoid = __fdividef(1, 1 + __expf(fminf(-own[j], 80)));
      const float active = own[j] * sigmoid;
      if constexpr (Gating == 2) {
        values[0][j] = upstream[j] * (sigmoid + active * (1 - sigmoid)) * ups[j];
        values[1][j] = upstream[j] * active;
      } else {
        values[0][j] = Gating == 1 ? active * ups[j] : own[j];
      }
    }
  }

  uint row;
  uint column;
};

__device__ inline uint pack_four(const float* values, float factor) {
  return pack_fp8_pair(values[0] * factor, values[1] * factor) |
         uint{pack_fp8_pair(values[2] * factor, values[3] * factor)} << 16;
}

/// Byte `index` of each of four words.
__device__ inline uint gather_bytes(const uint* words, uint index) {
  const uint pair = index * 0x11 + 0x40;
  return __byte_perm(__byte_perm(words[0], words[1], pair), __byte_perm(words[2], words[3], pair),
                     0x5410);
}

}  // namespace

/// `scale` starts as 0. Magnitudes are compared as whole numbers, so that a NaN is the largest.
extern "C" __global__ __launch_bounds__(256) void raise_scale(uint row_count, uint width,
                                                              uint stride, uint dy_stride,
                                                              Input<ELEMENT> x, Input<ELEMENT> up,
                                                              Input<ELEMENT> dy,
                                                              Output<f32> scale) {
  const Square<ELEMENT, GATING> square(group_index(), width);
  uint largest = 0;
  if (square.row < row_count && square.column < width) {
#pragma unroll
    for (uint i = 0; i < 8; ++i) {
      float values[square.matrix_count][8];
      square.read(values, i, row_count, stride, dy_stride, x.data, up.data, dy.data);
#pragma unroll
      for (uint j = 0; j < 8 * square.matrix_count; ++j)
        largest = max(largest, __float_as_uint(values[j / 8][j % 8]) & INT32_MAX);
    }
  }
  const uint needed = __float_as_uint(__uint_as_float(__reduce_max_sync(whole_warp, largest)) /
                                      ingot::slang::slots::largest_fp8);
  uint* known = reinterpret_cast<uint*>(scale.data);
  if (lane() == 0 && needed > __ldcg(known)) atomicMax(known, needed);
}

/// A stride of 0 says that the rows, or the columns, are not wanted. Columns are filled up with
/// zeros to `padded_count`. The last tiles go first, as they are still in the cache.
extern "C" __global__ __launch_bounds__(256) void narrow_tiles(
    uint row_count, uint padded_count, uint width, uint stride, uint dy_stride, uint rows_stride,
    uint columns_stride, uint tile_count, Input<ELEMENT> x, Input<ELEMENT> up, Input<ELEMENT> dy,
    Input<f32> scale, Output<fp8> rows, Output<fp8> columns, Output<fp8> up_rows,
    Output<fp8> up_columns) {
  if (group_index() >= tile_count) return;
  const Square<ELEMENT, GATING> square(tile_count - 1 - group_index(), width);
  if (square.row >= padded_count || square.column >= width) return;
  const float factor = *scale.data > 1e-36F ? 1 / *scale.data : 0;

  uint words[square.matrix_count][2][8];
#pragma unroll
  for (uint i = 0; i < 8; ++i) {
    float values[square.matrix_count][8];
    square.read(values, i, row_count, stride, dy_stride, x.data, up.data, dy.data);
#pragma unroll
    for (uint j = 0; j < 2 * square.matrix_count; ++j) {
      words[j / 2][j % 2][i] =
          square.row + i < row_count ? pack_four(values[j / 2] + j % 2 * 4, factor) : 0;
    }
  }
#pragma unroll
  for (uint matrix = 0; matrix < square.matrix_count; ++matrix) {
    const auto& halves = words[matrix];
    fp8* by_row = (matrix == 0 ? rows : up_rows).data + square.column;
    fp8* by_column = (matrix == 0 ? columns : up_columns).data + square.row;
#pragma unroll
    for (uint i = 0; i < 8; ++i) {
      if (rows_stride != 0 && square.row + i < row_count)
        *reinterpret_cast<uint2*>(by_row + (square.row + i) * rows_stride) = {halves[0][i],
                                                                              halves[1][i]};
      if (columns_stride != 0) {
        *reinterpret_cast<uint2*>(by_column + (square.column + i) * columns_stride) = {
            gather_bytes(halves[i / 4], i % 4), gather_bytes(halves[i / 4] + 4, i % 4)};
      }
    }
  }
}
