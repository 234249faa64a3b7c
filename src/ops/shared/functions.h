#pragma once

#include <algorithm>
#include <cmath>

// The CPU's side of functions.slang.

namespace ingot::scalar {

inline float logistic(float x) { return 1 / (1 + std::exp(-x)); }
inline float softplus(float x) { return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x))); }

}  // namespace ingot::scalar
