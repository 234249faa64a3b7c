#pragma once

#include <cstdint>

namespace ingot {

constexpr uint32_t low_word(uint64_t value) { return static_cast<uint32_t>(value); }
constexpr uint32_t high_word(uint64_t value) { return static_cast<uint32_t>(value >> 32); }

/// Which of `count` items comes at `place` in an endless run of epochs. Each epoch takes every item
/// once, in an order that depends only on the seed and its number.
int64_t item_in_epochs(int64_t place, int64_t count, uint64_t seed);

}  // namespace ingot
