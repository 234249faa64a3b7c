#pragma once

#include "ingot/tensor.h"
#include "kernels/constants/arithmetic.h"

namespace ingot {

using slang::arithmetic::Operation;

/// Broadcasts, and records no gradient.
Tensor combine(Operation operation, const Tensor& a, const Tensor& b);

/// `x` times a one-element f32 tensor, in the type of `x`. Records no gradient.
Tensor scaled_by(const Tensor& x, const Tensor& factor);

}  // namespace ingot
