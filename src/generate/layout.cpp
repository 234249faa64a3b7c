#include "generate/layout.h"

#include <algorithm>

#include "ops/cache/cache.h"

namespace ingot {
namespace {

// A window and a run may each start and end within a page, and guesses that failed leave two more.
constexpr int64_t spare_window_pages = 4;

}  // namespace

StateLayout::StateLayout(std::span<const StateSpec> states, const StateSizes& sizes)
    : pools{{0, sizes.page_count}} {
  for (const StateSpec& state : states) {
    if (std::holds_alternative<SequenceState>(state))
      slot_count = sizes.sequence_count + sizes.snapshot_count;
    const auto* tokens = std::get_if<TokenState>(&state);
    if (tokens == nullptr || tokens->window == 0 || pool_of(tokens->window) != 0) continue;
    const int64_t page_count =
        sizes.sequence_count * (tokens->window / page_length + 1 + spare_window_pages) +
        sizes.step_rows / page_length;
    if (page_count < sizes.page_count) pools.push_back({tokens->window, page_count});
  }
}

size_t StateLayout::pool_of(int64_t window) const {
  const auto found = std::ranges::find(pools, window, &Pool::window);
  return found != pools.end() ? found - pools.begin() : 0;
}

}  // namespace ingot
