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

}  // namespace ingot
