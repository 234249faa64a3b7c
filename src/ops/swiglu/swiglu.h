#pragma once

#include "ingot/tensor.h"

namespace ingot {

/// As `swiglu`, with the functions of ops/shared/clamped.slang.
Tensor clamped_swiglu(const Tensor& gate, const Tensor& up);

}  // namespace ingot
