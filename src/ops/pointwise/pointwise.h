#pragma once

#include "ingot/tensor.h"
#include "kernels/constants/pointwise.h"

namespace ingot {

using slang::pointwise::Function;

/// The function of each element.
Tensor pointwise(Function function, const Tensor& x);

}  // namespace ingot
