#include "device/batch.h"

#include <algorithm>

namespace ingot {
namespace {

// Bytes bound stand in for time. Larger batches save a few microseconds each; these take well under
// a second on an integrated GPU.
constexpr size_t max_bound_bytes = size_t{1} << 30;

}  // namespace

bool Batch::depends(const Launch& launch) const {
  return std::ranges::any_of(launch.arguments, [&](const Argument& argument) {
    return std::ranges::any_of(unfinished_, [&](const Access& earlier) {
      return (earlier.writes || argument.kind == Argument::Kind::output) &&
             overlap(earlier.binding, argument.binding);
    });
  });
}

void Batch::add(const Launch& launch) {
  ++launch_count_;
  work_ += launch.work;
  for (const Argument& argument : launch.arguments) {
    if (!argument.binding.present()) continue;
    unfinished_.push_back({argument.binding, argument.kind == Argument::Kind::output});
    bound_bytes_ += argument.binding.size_bytes;
  }
}

bool Batch::is_full() const {
  return launch_count_ >= max_launches || bound_bytes_ >= max_bound_bytes ||
         2 * work_ >= most_work_;
}

}  // namespace ingot
