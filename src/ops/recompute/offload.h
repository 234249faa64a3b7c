#pragma once

#include <memory>
#include <vector>

#include "ops/recompute/host_copy.h"

namespace ingot {

/// Tensors that wait in the host's memory from a forward pass to its backward pass, which takes
/// them in about the opposite order. The device holds only the few that are on their way.
class Offload {
 public:
  /// Returns its number. Nothing may write to `view` afterwards.
  size_t put(const View& view);
  /// Once for each number.
  View take(size_t number);

 private:
  struct IdlePlaces;
  struct Parcel {
    View view;  ///< Has no block while the tensor is only on the host.
    std::shared_ptr<HostCopy> place;
  };

  std::vector<Parcel> parcels_;
};

}  // namespace ingot
