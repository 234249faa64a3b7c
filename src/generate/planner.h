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

/// A long pass reads prompts a little faster, and holds up the replies under way. So beside those
/// it is short, unless prompts are queueing up: more than `most` tokens, or others that wait.
int64_t budget_for(std::span<const Demand> demands, int64_t most, bool others_wait);

}  // namespace ingot
