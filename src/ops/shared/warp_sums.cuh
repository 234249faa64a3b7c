#pragma once

// Small products of bf16 on the tensor cores, in which a warp has 16 rows of the result. A result
// can be the left operand of the next product without leaving its registers.

#include "ops/shared/tensor_cores.cuh"

/// In shared memory. Its rows are padded, so that those of an 8 x 8 matrix fall in different banks.
template <uint Rows, uint Columns>
struct alignas(16) Tile {
  static constexpr uint stride = Columns + 8;

  bf16 values[Rows][stride];

  /// For a whole group. What lies beyond the counts becomes 0.
  __device__ void start(const bf16* first, size_t source_stride = Columns, uint row_count = Rows,
                        uint column_count = Columns) {
    for (uint i = threadIdx.x; i < Rows * Columns / 8; i += blockDim.x) {
      const uint row = i / (Columns / 8);
      const uint column = i % (Columns / 8) * 8;
      const bool exists = row < row_count && column < column_count;
      start_copy<16>(&values[row][column], exists ? first + row * source_stride + column : first,
                     exists);
    }
  }

  __device__ float at(uint row, uint column) const { return widen(values[row][column]); }

  /// 16 x 16 elements. If it is `Deep`, the product's depth runs along its rows.
  template <bool Deep>
  __device__ void load(uint (&registers)[4], uint first_outer, uint first_depth) const {
    const uint outer = first_outer + (lane() & 8);
    const uint depth = first_depth + lane() / 16 * 8;
    load_matrices<!Deep>(
        registers, Deep ? &values[outer + lane() % 8][depth] : &values[depth + lane() % 8][outer]);
  }

  template <bool Deep>
  __device__ auto left(uint first_outer) const {
    return [=](uint(&registers)[4], uint depth) { load<Deep>(registers, first_outer, depth); };
  }
};

/// One of a lane's sums.
struct Spot {
  uint block;
  uint index;

  __device__ uint half() const { return index / 2; }
  __device__ uint row() const { return 8 * half() + lane() / 4; }
  __device__ uint column() const { return 8 * block + lane() % 4 * 2 + index % 2; }
};

template <uint Columns>
struct Sums {
  float values[Columns / 8][4] = {};

  __device__ float& operator[](Spot spot) { return values[spot.block][spot.index]; }

  template <typename Use>
  __device__ void for_each(Use use) {
#pragma unroll
    for (uint i = 0; i < Columns / 2; ++i) use(values[i / 4][i % 4], Spot{i / 4, i % 4});
  }

  template <bool Deep, uint Depth, typename Left, typename Right>
  __device__ void add(Left left, const Right& right, uint first_column = 0) {
#pragma unroll
    for (uint depth = 0; depth < Depth; depth += 16) {
      uint rows[4];
      left(rows, depth);
#pragma unroll
      for (uint block = 0; block < Columns / 8; block += 2) {
        uint columns[4];
        right.template load<Deep>(columns, first_column + 8 * block, depth);
        bf16::multiply_add(values[block], rows, columns[0], columns[2]);
        bf16::multiply_add(values[block + 1], rows, columns[1], columns[3]);
      }
    }
  }

  /// Each column is multiplied by its `factor`.
  template <typename Factor>
  __device__ auto left(Factor factor) const {
    return [=](uint(&registers)[4], uint depth) {
#pragma unroll
      for (uint i = 0; i < 4; ++i) {
        const Spot spot{depth / 8 + i / 2, i % 2 * 2};
        const float* pair = &values[spot.block][spot.index];
        registers[i] =
            bf16::pack(pair[0] * factor(spot.column()), pair[1] * factor(spot.column() + 1));
      }
    };
  }
  __device__ auto left() const {
    return left([](uint) { return 1.0F; });
  }

  __device__ void store(bf16* first, size_t stride = Columns, uint row_count = 16,
                        uint column_count = Columns) const {
#pragma unroll
    for (uint i = 0; i < Columns / 4; ++i) {
      const Spot spot{i / 2, i % 2 * 2};
      const float* pair = &values[spot.block][spot.index];
      if (spot.row() >= row_count || spot.column() >= column_count) continue;
      *reinterpret_cast<uint*>(first + spot.row() * stride + spot.column()) =
          bf16::pack(pair[0], pair[1]);
    }
  }
};
