#pragma once

#include <algorithm>
#include <utility>

#include "ingot/tokens.h"

namespace ingot {

/// Enough to measure a loss to about a thousandth. More would only be lost to training.
constexpr int64_t max_held_out_of_files = int64_t{1} << 22;

/// Rounded up, and at least one token to read and one to predict.
constexpr int64_t tenth_of(int64_t count) {
  return std::max(count - count * 9 / 10, std::min<int64_t>(count, 2));
}

/// The tokens for training, and the last `count` for validation.
inline std::pair<Tokens, Tokens> hold_out(const Tokens& tokens, int64_t count) {
  const int64_t kept = tokens.size() - count;
  return {tokens.slice(0, kept), tokens.slice(kept, count)};
}

}  // namespace ingot
