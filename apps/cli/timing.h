#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ingot/device.h"

namespace ingot::cli {

struct Timing {
  double median_seconds = 0;
  double fastest_seconds = 0;
  double slowest_seconds = 0;
  int64_t call_count = 0;  ///< Not counting the warm-up.
};

/// The time of one call of `queue_work`, from groups of calls that each end by waiting for the
/// device. Warms up first. Times `call_count` calls or, if that is 0, for about `seconds`. An
/// observer of the device sees only one more call, at the end.
Timing time_work(const Device& device, const std::function<void()>& queue_work, double seconds,
                 int64_t call_count = 0);

/// The same ones each time, each below `limit`.
std::vector<int32_t> random_ids(int64_t count, int64_t limit);

/// Bytes read plus bytes written, each second, by a copy of `count` floats.
double copy_rate(const Device& device, int64_t count);

/// The floating-point operations per second that a large matmul reaches.
double matmul_rate(const Device& device, DType dtype);

}  // namespace ingot::cli
