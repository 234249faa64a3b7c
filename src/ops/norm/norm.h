#pragma once

#include <cstdint>

namespace ingot {

/// As in norm_backward.slang.
enum class Partials : uint32_t { none, overwrite, add };

}  // namespace ingot
