#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ingot/process_group.h"
#include "model/host_tensor.h"
#include "ops/recompute/host_copy.h"

namespace ingot {

/// Some rows of a tensor, wherever they are.
struct Held {
  static constexpr int everyone = -1;

  Tensor tensor;  ///< Has no memory while its values are in another process, or at `home`.
  int owner = everyone;
  std::shared_ptr<HostCopy> home = {};
};

/// A tensor of a run that may lie in parts. Every process calls `read` and `write`.
struct Holding {
  std::string name;
  std::vector<Held> parts;

  Shape shape() const;
  DType dtype() const { return parts.front().tensor.dtype(); }

  /// Only rank 0 gets the bytes.
  HostTensor read(ProcessGroup& group) const;
  /// With those of rank 0.
  void write(ProcessGroup& group, Bytes bytes) const;
};

HostTensors read_holdings(const std::vector<Holding>& holdings, ProcessGroup& group);

}  // namespace ingot
