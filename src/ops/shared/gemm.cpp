// The CPU's matrix product, for matmul and attention. Operands are copied, a slab of depth at a
// time, into f32 panels that the innermost kernel streams from the cache.

#include "ops/shared/gemm.h"

#include <algorithm>
#include <array>

#include "ops/shared/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/shared/gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/shared/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::HWY_NAMESPACE {

// 6 rows of 2 vectors, with the 3 being multiplied, fill AVX2's 16 registers.
constexpr size_t tile_rows = 6;
// A panel of b then takes half of a 32 KiB first-level cache.
constexpr size_t slab_depth = 256;

/// A slab in f32, in its source's orientation. Lines are padded, so that they share no cache set
/// and a tile may read past the last row.
struct Slab {
  Slab(const HostMatrix& matrix, size_t first, size_t depth, Scratch& scratch) {
    const bool deep = matrix.depth_stride == 1;
    const size_t padded_rows = matrix.rows + tile_rows;
    const size_t line = hwy::RoundUpTo(deep ? depth : padded_rows, 32) + 16;
    row_stride = deep ? line : 1;
    depth_stride = deep ? 1 : line;
    values = scratch.floats((deep ? padded_rows : depth) * line);
    for (size_t i = 0; i < (deep ? matrix.rows : depth); ++i) {
      simd::widen(matrix.dtype, deep ? matrix.at(i, first) : matrix.at(0, first + i),
                  values + i * line, deep ? depth : matrix.rows);
      if (!deep) std::fill_n(values + i * line + matrix.rows, tile_rows, 0.0F);
    }
    if (deep) std::fill_n(values + matrix.rows * line, tile_rows * line, 0.0F);
  }

  float* values;
  size_t row_stride;
  size_t depth_stride;
};

constexpr size_t quad = 4;

/// Four lines of `depth`, which lie `slab_depth` apart, become four columns of a panel.
HWY_INLINE void transpose_lines(const float* HWY_RESTRICT lines, size_t depth, size_t width,
                                float* HWY_RESTRICT columns) {
  size_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::FixedTag<float, quad> four;
  for (; i + quad <= depth; i += quad) {
    const auto part = [&](size_t line)
                          HWY_ATTR { return hn::LoadU(four, lines + line * slab_depth + i); };
    const auto write_pair = [&](auto even, auto odd, size_t place) HWY_ATTR {
      hn::StoreU(hn::InterleaveLower(four, even, odd), four, columns + place * width);
      hn::StoreU(hn::InterleaveUpper(four, even, odd), four, columns + (place + 1) * width);
    };
    const auto a = part(0), b = part(1), c = part(2), d = part(3);
    write_pair(hn::InterleaveLower(four, a, c), hn::InterleaveLower(four, b, d), i);
    write_pair(hn::InterleaveUpper(four, a, c), hn::InterleaveUpper(four, b, d), i + 2);
  }
#endif
  for (; i < depth; ++i) {
    for (size_t line = 0; line < quad; ++line)
      columns[i * width + line] = lines[line * slab_depth + i];
  }
}

/// `[depth, width]` from the rows of `b`, the rest of each line zero.
HWY_INLINE void fill_panel(const HostMatrix& b, size_t first, size_t depth, size_t width,
                           float* HWY_RESTRICT panel, float* HWY_RESTRICT lines) {
  if (b.rows < width) std::fill_n(panel, depth * width, 0.0F);
  if (b.depth_stride == 1) {
    size_t row = 0;
    for (; row + quad <= b.rows; row += quad) {
      for (size_t line = 0; line < quad; ++line)
        simd::widen(b.dtype, b.at(row + line, first), lines + line * slab_depth, depth);
      transpose_lines(lines, depth, width, panel + row);
    }
    for (; row < b.rows; ++row) {
      simd::widen(b.dtype, b.at(row, first), lines, depth);
      for (size_t i = 0; i < depth; ++i) panel[i * width + row] = lines[i];
    }
  } else if (b.dtype == DType::f32 && b.rows == width) {
    for (size_t i = 0; i < depth; ++i) {
      const auto* line = reinterpret_cast<const float*>(b.at(0, first + i));
      for (size_t place = 0; place < width; place += hn::Lanes(floats))
        hn::Store(hn::LoadU(floats, line + place), floats, panel + i * width + place);
    }
  } else {
    for (size_t i = 0; i < depth; ++i)
      simd::widen(b.dtype, b.at(0, first + i), panel + i * width, b.rows);
  }
}

/// One row of a tile.
struct TileRow {
  // A constructor that the compiler writes would not be compiled for this instruction set.
  HWY_INLINE TileRow() : low(splat(0)), high(splat(0)) {}

  HWY_INLINE void add(float factor, Vector left, Vector right) {
    low = hn::MulAdd(splat(factor), left, low);
    high = hn::MulAdd(splat(factor), right, high);
  }

  HWY_INLINE void write(float* c, size_t count, bool accumulates) const {
    const size_t lanes = hn::Lanes(floats);
    const auto write_half = [&](Vector sums, float* to, size_t used) HWY_ATTR {
      store(accumulates ? hn::Add(sums, load(to, used)) : sums, to, used);
    };
    write_half(low, c, std::min(count, lanes));
    if (count > lanes) write_half(high, c + lanes, count - lanes);
  }

  Vector low;
  Vector high;
};

HWY_INLINE void multiply_tile(const Slab& a, size_t first_row, size_t row_count, const float* panel,
                              size_t depth, float* c, size_t c_stride, size_t column_count,
                              bool accumulates) {
  const size_t lanes = hn::Lanes(floats);
  TileRow rows[tile_rows];
  const float* factors = a.values + first_row * a.row_stride;
  for (size_t i = 0; i < depth; ++i, factors += a.depth_stride, panel += 2 * lanes) {
    const Vector left = hn::Load(floats, panel);
    const Vector right = hn::Load(floats, panel + lanes);
    HWY_UNROLL(6)
    for (size_t row = 0; row < tile_rows; ++row)
      rows[row].add(factors[row * a.row_stride], left, right);
  }
  HWY_UNROLL(6)
  for (size_t row = 0; row < tile_rows; ++row) {
    if (row < row_count) rows[row].write(c + row * c_stride, column_count, accumulates);
  }
}

void multiply_slabs(const HostMatrix& a, const HostMatrix& b, float* c, Scratch& scratch) {
  if (a.depth == 0) std::fill_n(c, a.rows * b.rows, 0.0F);
  const size_t width = 2 * hn::Lanes(floats);
  for (size_t first = 0; first < a.depth; first += slab_depth) {
    const Scratch::Scope scope(scratch);
    const size_t depth = std::min(slab_depth, a.depth - first);
    const Slab slab(a, first, depth, scratch);
    float* panel = scratch.floats(slab_depth * width);
    float* lines = scratch.floats(quad * slab_depth);
    for (size_t column = 0; column < b.rows; column += width) {
      const size_t column_count = std::min(width, b.rows - column);
      fill_panel(b.some_rows(column, column_count), first, depth, width, panel, lines);
      for (size_t row = 0; row < a.rows; row += tile_rows) {
        multiply_tile(slab, row, a.rows - row, panel, depth, c + row * b.rows + column, b.rows,
                      column_count, first > 0);
      }
    }
  }
}

}  // namespace ingot::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot {
namespace {

// With this few rows, copying b into panels costs more than the product.
constexpr size_t max_vector_rows = 4;

const float* floats_of_row(const HostMatrix& matrix, size_t row, float* room) {
  if (matrix.dtype == DType::f32) return reinterpret_cast<const float*>(matrix.at(row, 0));
  simd::widen(matrix.dtype, matrix.at(row, 0), room, matrix.depth);
  return room;
}

void multiply_vectors(const HostMatrix& a, const HostMatrix& b, float* c, Scratch& scratch) {
  const Scratch::Scope scope(scratch);
  float* room = scratch.floats(b.depth);
  std::array<const float*, max_vector_rows> vectors{};
  for (size_t i = 0; i < a.rows; ++i) vectors[i] = floats_of_row(a, i, scratch.floats(a.depth));
  for (size_t j = 0; j < b.rows; ++j) {
    const float* row = floats_of_row(b, j, room);
    for (size_t i = 0; i < a.rows; ++i) c[i * b.rows + j] = simd::dot(vectors[i], row, a.depth);
  }
}

}  // namespace

HWY_EXPORT(multiply_slabs);

void multiply_on_host(const HostMatrix& a, const HostMatrix& b, float* c, Scratch& scratch) {
  if (a.rows <= max_vector_rows && a.depth_stride == 1 && b.depth_stride == 1) {
    return multiply_vectors(a, b, c, scratch);
  }
  HWY_DYNAMIC_DISPATCH(multiply_slabs)(a, b, c, scratch);
}

}  // namespace ingot
#endif
