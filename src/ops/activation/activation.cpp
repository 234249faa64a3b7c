#include "ops/activation/activation.h"

#include "ingot/autograd.h"
#include "kernels/activation.h"
#include "ops/matmul/multiply.h"
#include "ops/reduce/reduce.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

// Rows whose gradients one group sums. Fewer make more groups, and more partial sums to add.
constexpr int64_t summed_rows = 128;

struct CurveAndSlope {
  Curve curve;
  float slope = 0;
};

CurveAndSlope curve_of(Activation activation) {
  switch (activation) {
    case Activation::gelu: return {Curve::gelu};
    case Activation::gelu_tanh: return {Curve::gelu_tanh};
    case Activation::relu: return {Curve::leaky_relu};
    case Activation::leaky_relu: return {Curve::leaky_relu, 0.01F};
    case Activation::silu: return {Curve::silu};
  }
  fail("unknown activation");
}

/// The gradient of the matrix `x`, and rows that add up to its column sums.
std::pair<View, View> gradient_with_sums(CurveAndSlope how, const View& x, const View& dy) {
  const Device& device = x.device;
  const int64_t width = x.shape[1];
  const int64_t chunk_length = std::min(summed_rows, rows_per_binding(device, width));
  const View dx = View::allocate(device, x.shape, x.dtype);
  const View sums =
      View::allocate(device, {divide_up(x.shape[0], chunk_length), width}, DType::f32);
  launch_in_parts(device, {sums.shape[0]}, [&](const Part& part) {
    const Range rows = elements_of(part[0], chunk_length, x.shape[0]);
    return plan(device, kernels::biased_activation_gradient,
                {.row_count = u32(rows.size()),
                 .width = u32(width),
                 .chunk_length = u32(chunk_length),
                 .curve = static_cast<uint32_t>(how.curve),
                 .slope = how.slope,
                 .x = x.slice(0, rows),
                 .dy = dy.slice(0, rows),
                 .dx = dx.slice(0, rows),
                 .sums = sums.slice(0, part[0])},
                part[0].size() * divide_up(width, group_columns));
  });
  return {dx, sums};
}

/// The activation of the flat `x`, or with `dy` the gradient of `x`.
Tensor run(Curve curve, float slope, const View& x, const View& dy, const Shape& shape) {
  const View result = View::allocate(x.device, x.shape, x.dtype);
  launch_in_parts(x.device, x.shape, [&](const Part& part) {
    return plan(x.device, kernels::activation,
                {.count = u32(part[0].size()),
                 .curve = static_cast<uint32_t>(curve),
                 .slope = slope,
                 .has_dy = dy.present(),
                 .x = x.slice(0, part[0]),
                 .dy = dy.slice(0, part[0]),
                 .result = result.slice(0, part[0])},
                groups_for_packs(1, part[0].size()));
  });
  return Tensor(result.reshape(shape));
}

Tensor apply_curve(const char* op, Curve curve, const Tensor& x, float slope = 0) {
  require_floating(op, x);
  const View flat = as_flat(x);
  Tensor y = run(curve, slope, flat, {}, x.shape());
  record(y, {x}, [=](const Tensor& dy) {
    return Gradients{run(curve, slope, flat, as_flat(dy), dy.shape())};
  });
  return y;
}

}  // namespace

Tensor gelu(const Tensor& x) { return apply_curve("gelu", Curve::gelu, x); }
Tensor gelu_tanh(const Tensor& x) { return apply_curve("gelu_tanh", Curve::gelu_tanh, x); }
Tensor silu(const Tensor& x) { return apply_curve("silu", Curve::silu, x); }
Tensor relu(const Tensor& x) { return apply_curve("relu", Curve::leaky_relu, x); }

Tensor leaky_relu(const Tensor& x, float negative_slope) {
  return apply_curve("leaky_relu", Curve::leaky_relu, x, negative_slope);
}

Tensor activate(Activation activation, const Tensor& x) {
  const auto [curve, slope] = curve_of(activation);
  return apply_curve("activate", curve, x, slope);
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, Activation activation) {
  if (!needs_gradient(bias)) return activate(activation, linear(x, weight, bias));
  const CurveAndSlope how = curve_of(activation);
  Tensor projected;
  Tensor y;
  if (how.curve == Curve::gelu_tanh && can_fuse_gelu(x, weight, bias)) {
    Shape shape = x.shape();
    shape.back() = weight.size(0);
    y = Tensor::empty(x.device(), shape, x.dtype());
    projected = linear_with_gelu(x, weight, bias.detach(), y.view());
  } else {
    projected = contiguous(linear(x, weight, bias.detach()));
    y = run(how.curve, how.slope, as_flat(projected), {}, projected.shape());
  }
  const View rows = as_rows(projected);
  record(y, {projected, bias}, [=](const Tensor& dy) {
    const auto [dx, sums] = gradient_with_sums(how, rows, as_rows(dy));
    return Gradients{Tensor(dx.reshape(dy.shape())),
                     sum_to(Tensor(sums), bias.shape(), bias.dtype())};
  });
  return y;
}

}  // namespace ingot
