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

}  // namespace ingot
