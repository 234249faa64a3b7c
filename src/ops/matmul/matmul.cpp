#include "ingot/autograd.h"
#include "ops/matmul/multiply.h"
#include "ops/quantized/quantized.h"
#include "ops/reduce/reduce.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

Shape leading(const Tensor& x) { return {x.shape().begin(), x.shape().end() - 2}; }

Shape with_matrix(Shape batch, int64_t rows, int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

bool is_transposed(const Tensor& x) {
  const Shape& strides = x.view().strides;
  return strides[x.rank() - 2] == 1 && strides[x.rank() - 1] != 1;
}

/// `[batch, rows, columns]` with unit steps along one of the last two, copied if it has none.
View as_operand(const Tensor& x, const Shape& batch) {
  const Tensor spread = broadcast_to(x.detach(), with_matrix(batch, x.size(-2), x.size(-1)));
  const Shape shape{element_count(batch), x.size(-2), x.size(-1)};
  if (const std::optional<View> view = spread.view().try_reshape(shape)) {
    const Shape& strides = view->strides;
    if (strides[2] == 1 ? strides[1] >= shape[2] : strides[1] == 1 && strides[2] >= shape[1]) {
      return *view;
    }
  }
  return contiguous(spread).view().reshape(shape);
}

/// `a` times `b`, of one type, into that type or f32. Records no gradient.
Tensor product(const Tensor& a, const Tensor& b, const Tensor& bias, DType dtype,
               const View& gelu = {}) {
  const Shape batch = broadcast_shapes("matmul", leading(a), leading(b));
  const int64_t m = a.size(-2);
  const int64_t n = b.size(-1);
  const View c = allocate_aligned_rows(a.device(), {element_count(batch), m, n}, dtype);
  multiply({.a = as_operand(a, batch),
            .b = as_operand(transpose(b.detach()), batch),
            .bias = bias.defined() ? bias.view() : View{},
            .c = c,
            .gelu = gelu.present() ? gelu.reshape(c.shape) : gelu});
  return Tensor(c.reshape(with_matrix(batch, m, n)));
}

/// What an operand's gradient must look like.
struct Target {
  explicit Target(const Tensor& x)
      : shape(x.shape()),
        dtype(x.dtype()),
        transposed(is_transposed(x)),
        needed(x.requires_grad()) {}

  /// `left` times `right`, laid out as the operand is, so that a weight's gradient is contiguous.
  Tensor gradient(const Tensor& left, const Tensor& right) const {
    if (!needed) return {};
    const DType result = dtype == left.dtype() ? dtype : DType::f32;
    return sum_to(transposed ? transpose(product(transpose(right), transpose(left), {}, result))
                             : product(left, right, {}, result),
                  shape, dtype);
  }

  Shape shape;
  DType dtype;
  bool transposed;
  bool needed;
};

Tensor multiply_matrices(const Tensor& a, const Tensor& b, const Tensor& bias,
                         const View& gelu = {}) {
  const Tensor left = a.detach();
  const DType dtype = widens_operands(a.device(), a.dtype()) ? b.dtype() : a.dtype();
  const Tensor right =
      is_transposed(b) ? transpose(cast(transpose(b.detach()), dtype)) : cast(b.detach(), dtype);
  Tensor c = product(left, right, bias, a.dtype(), gelu);
  record(c, {a, b, bias}, [=, for_a = Target(a), for_b = Target(b)](const Tensor& dc) {
    const bool bias_needs_one = bias.defined() && bias.requires_grad();
    return Gradients{for_a.gradient(dc, transpose(right)), for_b.gradient(transpose(left), dc),
                     bias_needs_one ? sum_to(dc, bias.shape(), bias.dtype()) : Tensor()};
  });
  return c;
}

/// One matrix serves the whole batch of `a`, which is then one tall matrix.
Tensor multiply_rows(const Tensor& a, const Tensor& b, const Tensor& bias, const View& gelu = {}) {
  Shape shape = a.shape();
  shape.back() = b.size(1);
  return reshape(multiply_matrices(reshape(a, row_shape(a.shape())), b, bias, gelu), shape);
}

void check_operands(const char* op, const Tensor& a, const Tensor& b, int inner,
                    const Tensor& bias) {
  require_floating(op, a);
  if (inner != -1 || !is_quantized(b.dtype())) require_floating(op, b);
  require_same_device(op, a, {b});
  require_rank_at_least(op, b, 2);
  require_rank_at_least(op, a, b.rank() == 2 ? 1 : 2);
  if (a.size(-1) != b.size(inner)) {
    fail("{}: inner dimensions differ: {} and {}", op, to_string(a.shape()), to_string(b.shape()));
  }
  require_vector(op, "bias", bias, a, b.size(inner == -1 ? -2 : -1));
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& bias) {
  check_operands("matmul", a, b, -2, bias);
  return b.rank() == 2 ? multiply_rows(a, b, bias) : multiply_matrices(a, b, bias);
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (weight.rank() != 2)
    fail("linear: the weight must be a matrix, got {}", to_string(weight.shape()));
  check_operands("linear", x, weight, -1, bias);
  if (is_quantized(weight.dtype())) return quantized_linear(x, weight, bias);
  return multiply_rows(x, transpose(weight), bias);
}

Tensor linear_with_gelu(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const View& gelu) {
  check_operands("linear", x, weight, -1, bias);
  return multiply_rows(x, transpose(weight), bias, gelu);
}

}  // namespace ingot
