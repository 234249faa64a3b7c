#include "core/checksum.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace ingot {
namespace {

// Enough independent chains to keep the multiplier busy.
using Lanes = std::array<uint64_t, 8>;

constexpr uint64_t golden_ratio = 0x9E3779B97F4A7C15;
constexpr uint64_t root_of_three = 0xBB67AE8584CAA73B;

/// One-to-one in each argument, so a change to a single word always shows. Without its own factor,
/// one bit of a word could undo one of the word before.
uint64_t absorb(uint64_t state, uint64_t word) {
  return std::rotl(state + word * root_of_three, 29) * golden_ratio;
}

void absorb_stripe(Lanes& lanes, const std::byte* stripe) {
  for (size_t i = 0; i < lanes.size(); ++i) {
    uint64_t word = 0;
    std::memcpy(&word, stripe + i * sizeof word, sizeof word);
    lanes[i] = absorb(lanes[i], word);
  }
}

}  // namespace

uint64_t checksum(std::span<const std::byte> bytes, uint64_t seed) {
  uint64_t sum = absorb(absorb(golden_ratio, seed), bytes.size());
  Lanes lanes{1, 2, 3, 4, 5, 6, 7, 8};
  for (; bytes.size() >= sizeof lanes; bytes = bytes.subspan(sizeof lanes))
    absorb_stripe(lanes, bytes.data());
  std::array<std::byte, sizeof lanes> rest{};
  std::ranges::copy(bytes, rest.begin());
  absorb_stripe(lanes, rest.data());
  for (const uint64_t lane : lanes) sum = absorb(sum ^ sum >> 32, absorb(lane, golden_ratio));
  return absorb(sum ^ sum >> 32, 0);
}

}  // namespace ingot
