#pragma once

#include "ingot/tensor.h"

namespace ingot {

/// Of each row of a frozen matrix in any type, as f32: the sum of its squares, and its length.
Tensor row_squares(const Tensor& weight);
Tensor row_lengths(const Tensor& weight);

}  // namespace ingot
