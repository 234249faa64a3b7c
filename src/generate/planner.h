#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ingot {

/// What one running request could read in the next pass.
struct Demand {
  int64_t token_count = 0;
  /// The next token of a reply under way, with its guesses, which cannot be cut or put off.
  bool is_reply = false;
  int64_t room = INT64_MAX;  ///< The most that its state takes before it needs a snapshot.
};

/// How many tokens each reads. Replies come first, and the budget must hold them all. Prompts share
/// the rest, the oldest first.
std::vector<int64_t> plan_pass(std::span<const Demand> demands, int64_t budget);

}  // namespace ingot
