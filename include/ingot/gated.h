#pragma once

#include "ingot/tensor.h"

// Ops in which one projection gates another.

namespace ingot {

/// `silu(gate) * up`, for two tensors of one shape and type.
Tensor swiglu(const Tensor& gate, const Tensor& up);

/// LFM2's mixer. `projected` is `[batch, time, 3 * width]`, with thirds B, C and x. The result is C
/// times the causal convolution of B times x, each channel on its own. The weight is
/// `[width, 1, taps]`, whose last tap is for the token itself, and the bias `[width]`.
///
/// With `example_positions`, as for attention, nothing reaches from one example into the next.
Tensor gated_convolution(const Tensor& projected, const Tensor& weight, const Tensor& bias = {},
                         const Tensor& example_positions = {});

}  // namespace ingot
