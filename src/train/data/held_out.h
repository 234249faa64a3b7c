#pragma once

#include <algorithm>
#include <utility>
#include <vector>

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

/// Takes a tenth of the items, spread evenly, and returns them. There are at least two.
template <typename Item>
std::vector<Item> take_held_out(std::vector<Item>& items) {
  // Enough to compare two models by. More would only be lost to training.
  constexpr int64_t most = 1000;
  const auto count = std::ssize(items);
  const int64_t wanted = std::clamp<int64_t>(count / 10, 1, most);
  std::vector<Item> kept;
  std::vector<Item> held_out;
  for (int64_t i = 0; i < count; ++i) {
    const bool is_due = (i + 1) * wanted / count > std::ssize(held_out);
    (is_due ? held_out : kept).push_back(std::move(items[i]));
  }
  items = std::move(kept);
  return held_out;
}

}  // namespace ingot
