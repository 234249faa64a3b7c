#pragma once

#include <array>
#include <cstdint>

namespace ingot {

using PhiloxWords = std::array<uint32_t, 4>;

/// Philox4x32-10 (Salmon et al., 2011): 128 random bits that depend only on the seed and counter.
/// The kernels' copy in ops/shared/random.slang gives the same bits.
constexpr PhiloxWords philox(uint64_t seed, PhiloxWords counter) {
  auto key_low = static_cast<uint32_t>(seed);
  auto key_high = static_cast<uint32_t>(seed >> 32);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * counter[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * counter[2];
    counter = {
        static_cast<uint32_t>(second >> 32) ^ counter[1] ^ key_low, static_cast<uint32_t>(second),
        static_cast<uint32_t>(first >> 32) ^ counter[3] ^ key_high, static_cast<uint32_t>(first)};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return counter;
}

}  // namespace ingot
