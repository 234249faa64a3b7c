#pragma once

#include "ops/matmul/multiply.h"

namespace ingot {

/// Whether the device runs CUDA code and cuBLASLt can be loaded.
bool has_cublas(const Device& device);

/// The bias has the type of `c`.
Launch plan_cublas(const Multiplication& work);

}  // namespace ingot
