#include "train/data/epochs.h"

#include <bit>
#include <utility>

#include "core/philox.h"

namespace ingot {
namespace {

// Dropout draws from the same seed; this last word of the counter keeps them apart.
constexpr uint32_t shuffle_stream = 0x5407F1E0;

/// Element `index` of a random permutation of the numbers below `count`, which is never stored.
/// A Feistel network permutes a larger power of four, and is repeated until it lands in the range.
uint64_t shuffled(uint64_t index, uint64_t count, uint64_t seed, uint64_t epoch) {
  constexpr uint32_t round_count = 8;
  const int half_bits = (static_cast<int>(std::bit_width(count)) + 1) / 2;
  const uint64_t mask = (uint64_t{1} << half_bits) - 1;
  do {
    uint64_t left = index >> half_bits;
    uint64_t right = index & mask;
    for (uint32_t round = 0; round < round_count; ++round) {
      const PhiloxWords words = philox(
          seed, {low_word(epoch), high_word(epoch), low_word(right), shuffle_stream + round});
      left = std::exchange(right, left ^ (words[0] & mask));
    }
    index = left << half_bits | right;
  } while (index >= count);
  return index;
}

}  // namespace

int64_t item_in_epochs(int64_t place, int64_t count, uint64_t seed) {
  return static_cast<int64_t>(shuffled(place % count, count, seed, place / count));
}

}  // namespace ingot
