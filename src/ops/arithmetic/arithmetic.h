#pragma once

#include <cstdint>

#include "ingot/tensor.h"

namespace ingot {

/// As in arithmetic.slang.
enum class Operation : uint32_t { add, subtract, multiply, divide, equal, divide_or_zero };

/// Broadcasts, and records no gradient.
Tensor combine(Operation operation, const Tensor& a, const Tensor& b);

/// `x` times a one-element f32 tensor, in the type of `x`. Records no gradient.
Tensor scaled_by(const Tensor& x, const Tensor& factor);

}  // namespace ingot
