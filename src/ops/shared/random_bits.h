#pragma once

#include <algorithm>
#include <cmath>

#include "core/philox.h"
#include "ops/shared/checks.h"
#include "ops/shared/host_memory.h"

// The CPU's side of random.slang.

namespace ingot {

/// An element is dropped when its 16 random bits are below this.
inline uint32_t dropout_threshold(const char* op, float probability) {
  if (!(probability >= 0 && probability < 1)) {
    fail("{}: the dropout probability must be at least 0 and below 1, got {}", op, probability);
  }
  return std::min(static_cast<uint32_t>(std::lround(probability * 65536)), 65535U);
}

inline void require_key(const char* op, const Tensor& key_words) {
  if (!key_words.defined() || key_words.dtype() != DType::i32 || key_words.shape() != Shape{4}) {
    fail("{}: needs a key from Random::next", op);
  }
}

class RandomBits {
 public:
  RandomBits(const Binding& key, uint32_t stream)
      : words_(elements<uint32_t>(key)), stream_(stream) {}

  PhiloxWords at(uint32_t inner, uint32_t outer) const {
    return philox(words_[0] | uint64_t{words_[1]} << 32, {inner, outer, stream_, words_[2]});
  }

  /// Dropout's factors for `count` elements that start a pack.
  void dropout_factors(uint32_t first_pack, uint32_t outer, uint32_t threshold, float* factors,
                       size_t count) const {
    const float kept = 65536.0F / static_cast<float>(65536 - threshold);
    for (size_t first = 0; first < count; first += 8) {
      const PhiloxWords bits = at(first_pack + first / 8, outer);
      for (size_t i = 0; i < std::min<size_t>(8, count - first); ++i) {
        factors[first + i] = (bits[i / 2] >> (i % 2 * 16) & 0xFFFF) < threshold ? 0 : kept;
      }
    }
  }

 private:
  const uint32_t* words_;
  uint32_t stream_;
};

}  // namespace ingot
