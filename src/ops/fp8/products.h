#pragma once

#include "ops/fp8/narrow.h"
#include "ops/low_rank/shared_input.h"

// Training's products in fp8. Their inputs and results are bf16.

namespace ingot {

/// Throws, and says why, unless the device can train in fp8 with activations of this type.
void require_fp8_training(const Device& device, DType dtype);

bool suits_fp8_products(const Tensor& weight);

/// Of `x`, for products with weights of which some may be trained.
Narrowed narrow_input(const Tensor& x, bool for_weights);

/// Adds `x weight^T + bias` to `sum`, or starts it.
ProductGradients add_fp8_product(View& sum, const Narrowed& x, const Tensor& weight,
                                 const View& bias);

/// `down (silu(gate x) * up x)`. `widening` is the gate and up weights, or one that has both.
Tensor swiglu_layers_in_fp8(const Tensor& x, const std::vector<Tensor>& widening,
                            const Tensor& down);

}  // namespace ingot
