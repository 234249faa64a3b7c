#pragma once

#include <cstdint>

namespace ingot {

/// As in activation.slang.
enum class Curve : uint32_t { gelu, gelu_tanh, silu, leaky_relu };

}  // namespace ingot
