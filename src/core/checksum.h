#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ingot {

/// For long runs of bytes, at about the speed of memory. It finds damage, and not forgery. It is
/// the same in every build, so it may be stored.
uint64_t checksum(std::span<const std::byte> bytes, uint64_t seed = 0);

}  // namespace ingot
