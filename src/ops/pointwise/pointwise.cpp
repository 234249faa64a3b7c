#include "ops/pointwise/pointwise.h"

#include "ingot/autograd.h"
#include "ingot/math.h"
#include "kernels/pointwise.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

/// The function of the flat `x`, or with `dy` the gradient of `x`.
Tensor run(Function function, const View& x, const View& dy, const Shape& shape) {
  const View result = View::allocate(x.device, x.shape, x.dtype);
  launch_in_parts(x.device, x.shape, [&](const Part& part) {
    return plan(x.device, kernels::apply_function,
                {u32(part[0].size()), static_cast<uint32_t>(function), dy.present(),
                 x.slice(0, part[0]), dy.slice(0, part[0]), result.slice(0, part[0])},
                groups_for_packs(1, part[0].size()));
  });
  return Tensor(result.reshape(shape));
}

}  // namespace

Tensor pointwise(Function function, const Tensor& x) {
  require_floating("pointwise", x);
  const View flat = as_flat(x);
  Tensor y = run(function, flat, {}, x.shape());
  record(y, {x},
         [=](const Tensor& dy) { return Gradients{run(function, flat, as_flat(dy), dy.shape())}; });
  return y;
}

Tensor exp(const Tensor& x) { return pointwise(Function::exponential, x); }
Tensor log(const Tensor& x) { return pointwise(Function::logarithm, x); }
Tensor sqrt(const Tensor& x) { return pointwise(Function::root, x); }
Tensor rsqrt(const Tensor& x) { return pointwise(Function::inverse_root, x); }
Tensor sin(const Tensor& x) { return pointwise(Function::sine, x); }
Tensor cos(const Tensor& x) { return pointwise(Function::cosine, x); }
Tensor tanh(const Tensor& x) { return pointwise(Function::tangent, x); }
Tensor sigmoid(const Tensor& x) { return pointwise(Function::sigmoid, x); }
Tensor softplus(const Tensor& x) { return pointwise(Function::softplus, x); }
Tensor abs(const Tensor& x) { return pointwise(Function::magnitude, x); }
Tensor sign(const Tensor& x) { return pointwise(Function::signum, x); }
Tensor floor(const Tensor& x) { return pointwise(Function::whole_below, x); }
Tensor ceil(const Tensor& x) { return -floor(-x); }
Tensor round(const Tensor& x) { return pointwise(Function::nearest_whole, x); }

}  // namespace ingot
