#pragma once

#include <functional>

#include "ingot/low_rank.h"
#include "ops/fp8/narrow.h"

namespace ingot {

/// From the upstream rows of a product with a weight, this gives the weight's gradient if it needs
/// one. Unless `dx` is null, it adds the input's gradient to that, or starts it.
using ProductGradients = std::function<Tensor(const View& upstream, View* dx)>;

/// `linear` plus a change that may be absent, for one of several layers that read `x`: its product
/// adds to the gradient that the others have left. With `narrowed`, that product is in fp8.
Tensor linear_of_shared_input(const Tensor& x, const Tensor& weight, const Tensor& bias,
                              const LowRank& change, const Narrowed& narrowed = {});

}  // namespace ingot
