#pragma once

#include <cstddef>
#include <vector>

#include "core/launch.h"
#include "ingot/device.h"

namespace ingot {

/// Follows the launches that go into one submission, to say where it needs a barrier and when it
/// must end. A desktop's watchdog resets a GPU that spends seconds on one submission.
class Batch {
 public:
  static constexpr int max_launches = 256;

  /// The multiply-adds that take well under a second: on the slowest GPUs that have memory of their
  /// own, or on those that share the host's.
  static constexpr int64_t most_work(bool is_discrete) {
    return int64_t{1} << (is_discrete ? 39 : 35);
  }

  explicit Batch(const DeviceInfo& device) : most_work_(device.max_launch_work) {}

  /// Whether `launch` must wait for one that was added since the last barrier.
  bool depends(const Launch& launch) const;

  void add(const Launch& launch);
  void add_barrier() { unfinished_.clear(); }

  bool is_full() const;

 private:
  struct Access {
    Binding binding;
    bool writes;
  };

  std::vector<Access> unfinished_;
  int launch_count_ = 0;
  size_t bound_bytes_ = 0;
  int64_t work_ = 0;
  int64_t most_work_;
};

}  // namespace ingot
