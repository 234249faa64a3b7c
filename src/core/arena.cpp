#include "core/arena.h"

#include <algorithm>

namespace ingot {

size_t Arena::take(size_t size_bytes) {
  // The smallest gap that is large enough; the differences of the others wrap round.
  auto gap =
      std::ranges::min_element(gaps_, {}, [&](const auto& it) { return it.second - size_bytes; });
  if (gap == gaps_.end() || gap->second < size_bytes) {
    give_back(size_bytes_, 0);  // The last gap now reaches the end, and can grow.
    gap = std::prev(gaps_.end());
    gap->second = size_bytes;
    size_bytes_ = gap->first + size_bytes;
  }
  const auto [start, room_bytes] = *gap;
  gaps_.erase(gap);
  if (room_bytes > size_bytes) gaps_[start + size_bytes] = room_bytes - size_bytes;
  return start;
}

bool Arena::has_gap(size_t size_bytes) const {
  return std::ranges::any_of(gaps_, [&](const auto& it) { return it.second >= size_bytes; });
}

void Arena::give_back(size_t start, size_t size_bytes) {
  if (const auto after = gaps_.extract(start + size_bytes)) size_bytes += after.mapped();
  const auto gap = gaps_.emplace(start, size_bytes).first;
  if (gap == gaps_.begin()) return;
  if (auto& [first, length] = *std::prev(gap); first + length == start) {
    length += size_bytes;
    gaps_.erase(gap);
  }
}

}  // namespace ingot
