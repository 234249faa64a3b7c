// Here rather than with the rest of Tensor, because it needs ops.

#include "ops/shared/backward.h"

#include "core/tape.h"
#include "ingot/ops.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {

void Tensor::backward() const {
  if (element_count() != 1) fail("backward: expected one element, got {}", to_string(shape()));
  if (!requires_grad()) {
    fail("backward: this tensor depends on no parameter, or was computed under NoGrad");
  }
  propagate(*this, full(device(), shape(), 1, dtype()), operator+);
}

View take_gradient_rows(const Tensor& x) {
  View taken;
  if (const Tensor gradient = take_gradient(x); gradient.defined()) taken = gradient.view();
  if (!taken.present()) return {};
  const bool is_own = taken.block.use_count() == 1 && taken.is_contiguous();
  if (is_own) return taken.reshape(row_shape(taken.shape));
  const View copy = View::allocate(taken.device, taken.shape, taken.dtype);
  copy_into(Tensor(copy), Tensor(taken));
  return copy.reshape(row_shape(copy.shape));
}

Tensor place_on_tape(const Tensor& x) {
  Tensor place{View{}};
  place.tape_node() = x.tape_node();
  return place;
}

}  // namespace ingot
