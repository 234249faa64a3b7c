#pragma once

#include "ingot/tensor.h"
#include "kernels/constants/pointwise.h"

namespace ingot {

using slang::pointwise::Function;

/// The function of each element.
Tensor pointwise(Function function, const Tensor& x);

/// A matrix, and an f32 table of rows to add to its rows.
struct BiasedRows {
  Tensor rows;
  Tensor biases;
};

/// Each row plus the bias that it names in the i32 `picks`; or with `up`, the clamped SwiGLU of
/// that and the same sum for `up`. It takes one launch, so the rows must be few, and has no
/// gradient.
Tensor with_picked_biases(const Tensor& picks, const BiasedRows& x, const BiasedRows& up = {});

}  // namespace ingot
