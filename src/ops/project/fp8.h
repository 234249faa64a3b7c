#pragma once

#include "ingot/low_rank.h"
#include "ops/project/project.h"

namespace ingot {

/// Whether `device` can multiply by a matrix of this shape in fp8, or by a stack of them.
bool takes_fp8(const Device& device, const Shape& shape);

/// 16-bit weights as fp8, with the scale that makes each row's largest magnitude the type's.
LinearWeights to_fp8(const Tensor& weight);

/// `frozen_linear` for such weights, which refuses to be trained through.
Tensor fp8_linear(const Tensor& x, const LinearWeights& layer, const LowRank& change);

}  // namespace ingot
