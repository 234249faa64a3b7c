#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/blocks.h"
#include "core/view.h"
#include "device/cpu/amx.h"

// The CPU's product with quantized weights. Activations are rounded to 8 bits, with a scale for
// each of the weights' groups, so that a group's dot product is one of integers.

namespace ingot {

class Scratch;

/// `multiply_quantized` on the CPU. With `bounds`, it is `grouped_linear`'s product, and has no
/// bias.
void queue_integer_product(const View& x, const View& weight, const View& y, bool accumulates,
                           const View& bias, const View& bounds = {});

/// Quantized SwiGLU experts, each a stack `[experts, outputs, inputs]`. The gate's type is the up
/// projection's.
struct IntegerExperts {
  View gate;
  View up;
  View down;
};

/// `mix_experts` on the CPU, in one launch. `chosen` and the f32 `shares` are `[rows, choices]`.
View queue_integer_mixture(const View& x, const View& chosen, const View& shares,
                           const IntegerExperts& experts);

/// Rows of rounded activations. Each has its codes, then each group's scale, then each group's sum.
struct RoundedRows {
  /// For a product with weights of this type, and as yet without an address.
  static RoundedRows layout(DType weights, int64_t count, int64_t width);

  std::byte* data;
  size_t count;
  size_t width;
  size_t group_length;

  /// An odd number of cache lines, so that neighbouring rows fall into different sets.
  size_t row_bytes() const { return ((width + 8 * group_count() + 63) / 64 | 1) * 64; }
  size_t group_count() const { return width / group_length; }

  int8_t* codes(size_t row) const { return reinterpret_cast<int8_t*>(data + row * row_bytes()); }
  float* scales(size_t row) const { return reinterpret_cast<float*>(codes(row) + width); }
  float* sums(size_t row) const { return scales(row) + group_count(); }

  RoundedRows some(size_t first, size_t row_count) const {
    return {data + first * row_bytes(), row_count, width, group_length};
  }
  /// Those of these numbers, next to each other.
  RoundedRows gathered(std::span<const uint32_t> rows, Scratch& scratch) const;
};

/// Contiguous rows of blocks.
struct WeightRows {
  const std::byte* data;
  DType dtype;
  size_t count;
  const std::byte* next = nullptr;  ///< What the thread will read afterwards, if that is known.
};

/// Fills `columns` of a row, which are whole groups, from as many `values`.
void round_row(const float* values, const RoundedRows& rows, size_t row, Range columns);

/// Up to this many rows of activations, the weights are streamed as they lie. For more, it pays to
/// rearrange them into panels first.
constexpr size_t max_streamed_rows = 4;
/// Whole panels, for every instruction set.
constexpr size_t panel_row_multiple = 32;
/// A panel is rearranged once for this many rows of activations, which then stay in a near cache.
constexpr int64_t max_task_rows = 256;

/// Writes the dot product of each row of `x` with each of `weights` to the dense `products`,
/// `[x.count, weights.count]`, on this thread. A `stand_in` takes the place of AMX.
void multiply_rounded(const RoundedRows& x, const WeightRows& weights, float* products,
                      Scratch& scratch, amx::StandIn* stand_in = nullptr);

}  // namespace ingot
