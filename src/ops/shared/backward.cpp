// Here rather than with the rest of Tensor, because it needs ops.

#include "core/tape.h"
#include "ingot/ops.h"
#include "ops/shared/checks.h"

namespace ingot {

void Tensor::backward() const {
  if (element_count() != 1) fail("backward: expected one element, got {}", to_string(shape()));
  if (!requires_grad()) {
    fail("backward: this tensor depends on no parameter, or was computed under NoGrad");
  }
  propagate(*this, full(device(), shape(), 1, dtype()), operator+);
}

Tensor recompute(const std::function<Tensor(const Tensor&)>& stage, const Tensor& input) {
  Tensor output;
  {
    const NoGrad no_grad;
    output = stage(input).detach();
  }
  // The stage's own parameters may need gradients even if its input does not.
  const Tensor leaf = input.detach().require_grad();
  record(output, {input, leaf}, [=](const Tensor& dy) {
    Tensor again;
    with_recording([&] { again = stage(leaf); });
    propagate(again, dy, operator+);
    return Gradients{take_gradient(leaf), {}};
  });
  return output;
}

}  // namespace ingot
