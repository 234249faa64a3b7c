#pragma once

#include "ingot/tensor.h"

namespace ingot {

/// `gated_convolution` without its gates, on `[batch, time, width]`.
Tensor causal_convolution(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                          const Tensor& example_positions = {});

/// SiLU of that.
Tensor silu_of_convolution(const Tensor& x, const Tensor& weight, const Tensor& bias,
                           const Tensor& example_positions);

}  // namespace ingot
