#pragma once

#include <functional>

#include "core/view.h"
#include "ingot/tensor.h"

namespace ingot {

/// The place of `x` on the tape, without its memory.
Tensor place_on_tape(const Tensor& x);

/// What other readers of `x` have added to its gradient, if anything, as rows that may be
/// overwritten.
View take_gradient_rows(const Tensor& x);

/// The gradient of a matrix at its `place` on the tape, with what it has there already. `sums_of`
/// gives a band of its rows, in any type, so that only one matrix of this size ever exists.
Tensor gradient_by_bands(const Tensor& place, const View& outline,
                         const std::function<Tensor(Range rows)>& sums_of);

}  // namespace ingot
