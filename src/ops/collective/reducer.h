#pragma once

#include <memory>
#include <vector>

#include "core/runtime.h"
#include "ingot/process_group.h"

namespace ingot {

/// Contiguous f32 tensors that are summed over the processes together, each in place.
using Bucket = std::vector<Binding>;

/// A contiguous tensor that goes from its owner to all, or is summed for its owner, in place.
struct Transfer {
  Binding tensor;
  int owner = 0;
  bool is_sum = false;
};

/// Sums tensors over the processes: buckets while the device goes on with other work, or one at
/// once.
class Reducer {
 public:
  virtual ~Reducer() = default;

  /// Starts on a bucket once the work that is queued so far is done.
  virtual void start(const Bucket& bucket) = 0;
  /// Work that is queued after this sees the sums of all the buckets.
  virtual void finish() = 0;

  /// The same for transfers. Those that were started last have to be finished first.
  virtual void start_transfers(const std::vector<Transfer>& transfers) = 0;
  virtual void finish_transfers() = 0;

  /// These two work in place, in turn with the device's other work. A sum takes any floats.
  virtual void sum(const Binding& tensor) = 0;
  virtual void broadcast(const Binding& tensor) = 0;

  /// Whether the device can record these calls among its launches.
  virtual bool is_recordable() const = 0;
};

/// Copies buckets to the host, where the group sums them.
std::unique_ptr<Reducer> make_host_reducer(Backend& backend, std::shared_ptr<ProcessGroup> group);

/// For a CUDA device. The group only introduces the processes to each other.
std::unique_ptr<Reducer> make_nccl_reducer(Backend& backend, ProcessGroup& group);

/// For processes that train: NCCL's on CUDA, unless that is held to the portable kernels.
std::unique_ptr<Reducer> make_reducer(Runtime& runtime, std::shared_ptr<ProcessGroup> group);

}  // namespace ingot
