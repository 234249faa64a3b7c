#pragma once

#include "core/view.h"
#include "ingot/tensor.h"

namespace ingot {

/// The place of `x` on the tape, without its memory.
Tensor place_on_tape(const Tensor& x);

/// What other readers of `x` have added to its gradient, if anything, as rows that may be
/// overwritten.
View take_gradient_rows(const Tensor& x);

}  // namespace ingot
