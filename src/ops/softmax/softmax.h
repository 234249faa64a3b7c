#pragma once

#include <cstdint>

namespace ingot {

/// As in softmax.slang.
enum class MaskKind : uint32_t { none, additive, boolean };

}  // namespace ingot
