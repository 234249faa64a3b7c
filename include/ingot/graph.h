#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ingot/device.h"

namespace ingot {

/// Queued work that was captured once and can be replayed with no allocation and little host time.
class Graph {
 public:
  /// Calls `work` and keeps the ops that it queues, without running them.
  ///
  /// `work` may neither read tensors nor write them from the host: whatever changes between replays
  /// lives in tensors made beforehand. Tensors that `work` makes and lets escape hold the results
  /// of the latest replay. Throws OutOfMemory, with the exact need, before allocating anything.
  static Graph capture(const Device& device, const std::function<void()>& work);

  /// The same on this graph's device, and in its memory as far as that is not held. Graphs that
  /// share memory overwrite what is left in it, so each replay's results are read before the next.
  Graph capture_beside(const std::function<void()>& work) const;

  /// Queues the work.
  void replay() const;

  size_t launch_count() const;
  /// The memory of the tensors that were made during capture.
  size_t memory_bytes() const;

 private:
  struct State;
  explicit Graph(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace ingot
