#include "generate/planner.h"

#include <algorithm>

namespace ingot {

std::vector<int64_t> plan_pass(std::span<const Demand> demands, int64_t budget) {
  for (const Demand& demand : demands) budget -= demand.is_reply ? demand.token_count : 0;
  std::vector<int64_t> lengths;
  for (const Demand& demand : demands) {
    lengths.push_back(demand.is_reply ? demand.token_count
                                      : std::min({demand.token_count, demand.room, budget}));
    if (!demand.is_reply) budget -= lengths.back();
  }
  return lengths;
}

int64_t budget_for(std::span<const Demand> demands, int64_t most, bool others_wait) {
  constexpr int64_t short_budget = 2048;
  int64_t reply_tokens = 0;
  int64_t prompt_tokens = 0;
  for (const Demand& demand : demands)
    (demand.is_reply ? reply_tokens : prompt_tokens) += demand.token_count;
  if (reply_tokens == 0 || prompt_tokens > most || others_wait) return most;
  return std::min(most, std::max(short_budget, 2 * reply_tokens));
}

}  // namespace ingot
