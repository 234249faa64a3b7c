#pragma once

#include <bit>

#include "core/view.h"
#include "ingot/tensor.h"
#include "kernels/matmul.h"

namespace ingot {

/// `c = a b^T + bias`, for `a` of `[batch, m, k]`, `b` of `[batch, n, k]` and `c` of
/// `[batch, m, n]`. Each operand has a stride of 1 along its rows or its columns.
struct Multiplication {
  View a;
  View b;
  View bias;
  View c;
  bool accumulates = false;  ///< Adds to `c`.
  View gelu = {};  ///< If present, gets `gelu_tanh(c)`, laid out as `c`. See `can_fuse_gelu`.
  bool is_repeated = false;  ///< Its shape will come often, as that of a captured one does.
  View a_scale = {};  ///< With operands in fp8, each may have one f32 that it is multiplied by.
  View b_scale = {};
  bool is_long_sum = false;  ///< Sums of fp8 products then keep all of f32's bits, which is slower.
  int64_t last_shortfall = 0;  ///< Every batch but the last goes on for this much beyond k.

  int64_t batch_count() const { return c.shape[0]; }
  int64_t m() const { return c.shape[1]; }
  int64_t n() const { return c.shape[2]; }
  int64_t k() const { return a.shape[2]; }
};

/// Whether an operand is contiguous along k.
inline bool is_deep(const View& operand) { return operand.strides[2] == 1; }

inline View one_batch(const View& matrix) {
  return matrix.broadcast({1, matrix.shape[0], matrix.shape[1]});
}

/// Generation's full passes have such a count of rows, and few others do.
inline bool is_full_pass(int64_t row_count) {
  return row_count >= 2048 && std::has_single_bit(static_cast<uint64_t>(row_count));
}

/// Whether `b` may stay in 16 bits beside an `a` of this type: the CPU widens it as it reads it.
inline bool widens_operands(const Device& device, DType dtype) {
  return device.info().is_host && dtype == DType::f32;
}

kernels::Matmul arguments_of(const Multiplication& work);

/// For operands whose lines start on whole packs.
Launch plan_cooperative(const Multiplication& work);

/// Whether `linear_with_gelu` takes these, which `linear` has to accept too.
bool can_fuse_gelu(const Tensor& x, const Tensor& weight, const Tensor& bias);

/// `linear`, which also fills the contiguous `gelu`. That has no gradient.
Tensor linear_with_gelu(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const View& gelu);

/// Chooses a kernel and queues it.
void multiply(Multiplication whole);

}  // namespace ingot
