#include "ops/activation/activation.h"

#include "ingot/autograd.h"
#include "kernels/activation.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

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
  switch (activation) {
    case Activation::gelu: return gelu(x);
    case Activation::gelu_tanh: return gelu_tanh(x);
    case Activation::relu: return relu(x);
    case Activation::leaky_relu: return leaky_relu(x);
    case Activation::silu: return silu(x);
  }
  fail("unknown activation");
}

}  // namespace ingot
