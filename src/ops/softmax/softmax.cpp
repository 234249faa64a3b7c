#include "kernels/softmax.h"

#include "ingot/autograd.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

Tensor backward(bool logarithmic, const View& y, const Tensor& output_gradient) {
  const View dy = as_rows(output_gradient);
  const View dx = View::allocate(y.device, y.shape, y.dtype);
  launch_rows(y, kernels::softmax_backward, [&](RowTeams teams, Range rows) {
    return kernels::SoftmaxBackward{teams, logarithmic, y.slice(0, rows), dy.slice(0, rows),
                                    dx.slice(0, rows)};
  });
  return Tensor(dx.reshape(output_gradient.shape()));
}

Tensor normalise(const char* op, bool logarithmic, const Tensor& input) {
  require_floating(op, input);
  require_rank_at_least(op, input, 1);
  const View x = as_rows(input);
  const View y = View::allocate(x.device, x.shape, x.dtype);
  launch_rows(x, kernels::softmax, [&](RowTeams teams, Range rows) {
    return kernels::Softmax{teams, logarithmic, x.slice(0, rows), y.slice(0, rows)};
  });
  Tensor output(y.reshape(input.shape()));
  // The output alone determines the gradient, so the input need not stay alive.
  record(output, {input},
         [=](const Tensor& dy) { return Gradients{backward(logarithmic, y, dy)}; });
  return output;
}

}  // namespace

Tensor softmax(const Tensor& x) { return normalise("softmax", false, x); }
Tensor log_softmax(const Tensor& x) { return normalise("log_softmax", true, x); }

}  // namespace ingot
