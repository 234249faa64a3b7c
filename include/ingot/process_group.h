#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "ingot/device.h"

namespace ingot {

/// Processes that train one model together, each on its own rows of every step, or that divide its
/// layers to run it.
///
/// All of them make the same calls in the same order, and a call returns once its result is there.
/// Calls may come from any thread, but never from two at once.
class ProcessGroup {
 public:
  struct Place {
    int rank = 0;
    int size = 1;
    int local_rank = 0;  ///< These two count only the processes on this machine.
    int local_size = 1;
  };

  /// The processes that mpirun or a like launcher started, or null if this one runs by itself.
  /// A process may join once. If an exception destroys the group, it does not wait for the others.
  static std::shared_ptr<ProcessGroup> join();

  /// This process and no other. It needs no MPI.
  static std::shared_ptr<ProcessGroup> alone();

  virtual ~ProcessGroup() = default;

  virtual Place place() const = 0;

  /// Overwrites `bytes` with those of rank 0.
  virtual void broadcast(std::span<std::byte> bytes) = 0;

  /// Overwrites each value with its sum over the processes.
  virtual void sum(std::span<float> values) = 0;
  virtual void sum(std::span<double> values) = 0;

  /// As `broadcast`, from any rank. By default it goes through `sum`.
  virtual void broadcast_from(int rank, std::span<std::byte> bytes);
  /// As `sum`, where only that rank needs the result.
  virtual void sum_for(int /*rank*/, std::span<float> values) { sum(values); }

  /// As `Device::open`, except that the processes of a machine share out its cores and, where the
  /// name has no ":N", its GPUs.
  Device open_device(std::string_view name, DeviceOptions options = {}) const;
};

}  // namespace ingot
