// A product of low rank does little arithmetic, so its cost is the activations that it reads and
// writes. It therefore goes first and only writes, and the full product, which has time to spare
// for reading, adds to it.

#include "ingot/low_rank.h"

#include "ingot/autograd.h"
#include "ops/fp8/products.h"
#include "ops/low_rank/shared_input.h"
#include "ops/matmul/multiply.h"
#include "ops/project/project.h"
#include "ops/quantized/quantized.h"
#include "ops/reduce/reduce.h"
#include "ops/shared/backward.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

constexpr const char* op = "frozen_linear";

View flipped(const View& matrix) { return matrix.transpose(0, 1); }
View rows_of(const Tensor& x) { return try_rows(with_even_rows(x).view()).value(); }

/// Adds `a b^T` to `sum`, or starts it.
void add_product(View& sum, const View& a, const View& b, const View& bias = {}) {
  const bool accumulates = sum.present();
  if (!accumulates) sum = allocate_aligned_rows(a.device, {a.shape[0], b.shape[0]}, a.dtype);
  if (is_quantized(b.dtype)) return multiply_quantized(a, b, sum, accumulates, bias);
  multiply({.a = one_batch(a),
            .b = one_batch(b),
            .bias = bias,
            .c = one_batch(sum),
            .accumulates = accumulates});
}

View product(const View& a, const View& b) {
  View result;
  add_product(result, a, b);
  return result;
}

/// `a^T b`, in their type or f32.
Tensor weight_gradient(const View& a, const View& b, DType dtype = DType::f32) {
  const View result = View::allocate(a.device, {a.shape[1], b.shape[1]}, dtype);
  multiply({.a = one_batch(flipped(a)), .b = one_batch(flipped(b)), .c = one_batch(result)});
  return Tensor(result);
}

/// The change as the products read it: in the type of the activations, with the scale in `a`.
struct Adapter {
  View a;
  View b;
  View x;
  View narrow;  ///< `x a^T`
};

Adapter apply_first_half(const LowRank& change, const View& x) {
  const Tensor a = change.scale == 1 ? change.a.detach() : change.a.detach() * change.scale;
  Adapter adapter{as_rows(cast(a, x.dtype)), as_rows(cast(change.b.detach(), x.dtype)), x};
  adapter.narrow = product(x, adapter.a);
  return adapter;
}

View readable(const Tensor& weight, DType dtype) {
  const bool is_widened = widens_operands(weight.device(), dtype);
  return as_rows(is_quantized(weight.dtype()) || is_widened ? weight : cast(weight, dtype));
}

ProductGradients through_frozen(const Tensor& weight) {
  return [weight](const View& upstream, View* dx) {
    if (dx == nullptr) return Tensor();
    const View matrix = readable(weight, upstream.dtype);
    if (is_quantized(matrix.dtype)) {
      *dx = multiply_quantized_backward(upstream, matrix, *dx).view();
    } else {
      add_product(*dx, upstream, flipped(matrix));
    }
    return Tensor();
  };
}

/// Adds `x weight^T + bias` to `sum`, or starts it.
ProductGradients add_full_product(View& sum, const View& x, const Tensor& weight,
                                  const View& bias) {
  const View matrix = readable(weight.detach(), x.dtype);
  add_product(sum, x, matrix, bias);
  if (!weight.requires_grad()) return through_frozen(weight);
  return [=, dtype = weight.dtype()](const View& upstream, View* dx) {
    if (dx != nullptr) add_product(*dx, upstream, flipped(matrix));
    return cast(weight_gradient(upstream, x, dtype == x.dtype ? dtype : DType::f32), dtype);
  };
}

void check_arguments(const Tensor& x, const Tensor& weight, const Tensor& bias,
                     const LowRank& change) {
  require_floating(op, x);
  require_rank_at_least(op, x, 1);
  if (!is_quantized(weight.dtype())) require_floating(op, weight);
  require_same_device(op, x, {weight, change.a, change.b});
  if (weight.rank() != 2 || weight.size(1) != x.size(-1)) {
    fail("{}: inner dimensions differ: {} and {}", op, to_string(x.shape()),
         to_string(weight.shape()));
  }
  if (needs_gradient(weight)) fail("{}: the weight requires a gradient", op);
  require_vector(op, "bias", bias, x, weight.size(0));
  if (!change.defined()) return;
  require_floating(op, change.a);
  require_floating(op, change.b);
  if (change.a.rank() != 2 || change.a.size(1) != weight.size(1) ||
      change.b.shape() != Shape{weight.size(0), change.a.size(0)}) {
    fail("{}: {} times {} cannot change a weight of {}", op, to_string(change.b.shape()),
         to_string(change.a.shape()), to_string(weight.shape()));
  }
}

}  // namespace

Tensor frozen_linear(const Tensor& x, const Tensor& weight, const Tensor& bias,
                     const LowRank& change) {
  check_arguments(x, weight, bias, change);
  return linear_of_shared_input(x, weight.detach(), bias, change);
}

Tensor linear_of_shared_input(const Tensor& x, const Tensor& weight, const Tensor& bias,
                              const LowRank& change, const Narrowed& narrowed) {
  const View rows = rows_of(x);
  const Adapter adapter = change.defined() ? apply_first_half(change, rows) : Adapter{};
  View sum = change.defined() ? product(adapter.narrow, adapter.b) : View{};
  ProductGradients through_weight;
  if (narrowed.rows.present()) {
    through_weight = add_fp8_product(sum, narrowed, weight, as_f32_vector(bias));
  } else if (change.defined() && x.dtype() == DType::f32 && rows.shape[0] <= max_fused_rows) {
    // Decoding, whose kernel reads a weight of any type as it is.
    const LinearWeights layer{weight, bias};
    sum = project(Tensor(rows), {&layer, 1}, {.sum = Tensor(sum)}).view();
    through_weight = through_frozen(weight);
  } else {
    through_weight = add_full_product(sum, rows, weight, as_f32_vector(bias));
  }

  Shape shape = x.shape();
  shape.back() = weight.size(0);
  Tensor y(sum.reshape(shape));
  const auto differentiate = [=, input = place_on_tape(x),
                              input_shape = x.shape()](const Tensor& dy) {
    const View upstream = rows_of(dy);
    Gradients gradients(5);
    if (bias.defined() && bias.requires_grad()) {
      gradients[1] = sum_to(dy, bias.shape(), bias.dtype());
    }
    const View narrow = change.defined() ? product(upstream, flipped(adapter.b)) : View{};
    if (change.defined() && change.a.requires_grad()) {
      const Tensor unscaled = weight_gradient(narrow, adapter.x);
      gradients[2] = cast(change.scale == 1 ? unscaled : unscaled * change.scale, change.a.dtype());
    }
    if (change.defined() && change.b.requires_grad()) {
      gradients[3] = cast(weight_gradient(upstream, adapter.narrow), change.b.dtype());
    }
    if (!input.requires_grad()) {
      gradients[4] = through_weight(upstream, nullptr);
      return gradients;
    }
    View dx = take_gradient_rows(input);
    if (change.defined()) add_product(dx, narrow, flipped(adapter.a));
    gradients[4] = through_weight(upstream, &dx);
    gradients[0] = Tensor(dx.reshape(input_shape));
    return gradients;
  };
  record(y, {x, bias, change.a, change.b, weight}, differentiate);
  return y;
}

}  // namespace ingot
