#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ingot {

/// Up to `count` tokens that followed the latest earlier occurrence of the longest possible end of
/// `tokens`. None if no two last tokens have occurred before.
std::span<const int32_t> guess_continuation(std::span<const int32_t> tokens, size_t count);

}  // namespace ingot
