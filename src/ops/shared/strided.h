#pragma once

#include <array>
#include <functional>
#include <vector>

#include "ops/shared/launch.h"

// The host's side of strided.slang.

namespace ingot {

using Four = std::array<uint32_t, 4>;

inline Four four(const Shape& sizes) {
  return {u32(sizes[0]), u32(sizes[1]), u32(sizes[2]), u32(sizes[3])};
}

/// Queues an elementwise kernel over views of one shape, any rank and any strides. `plan_part` gets
/// them with four dimensions, and the number of groups to launch.
void launch_strided(
    std::vector<View> views,
    const std::function<Launch(const std::vector<View>& parts, int64_t group_count)>& plan_part);

}  // namespace ingot
