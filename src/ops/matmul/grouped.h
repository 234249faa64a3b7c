#pragma once

#include "ingot/tensor.h"

namespace ingot {

/// `linear` with a matrix for each group of rows. `x` is `[rows, inputs]` and `weight`, which may
/// be quantized, `[groups, outputs, inputs]`. Group g has the rows from `bounds[g]` up to `bounds[g
/// + 1]`; those are i32, and rise from 0 to the number of rows.
Tensor grouped_linear(const Tensor& x, const Tensor& weight, const Tensor& bounds);

}  // namespace ingot
