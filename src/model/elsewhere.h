#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ingot/tensor.h"

// Work that one device hands to another, through the host's memory.

namespace ingot {

/// The type that a device computes in, when it is handed rows of `dtype`.
DType dtype_elsewhere(const DeviceInfo& device, DType dtype);

using WorkElsewhere = std::function<Tensor(std::span<const Tensor> inputs)>;

/// Calls `work` with copies of the inputs on `device`, and brings its result back in the shape and
/// type of the first. The others may be absent. There is no gradient.
///
/// If the inputs' device is capturing, each replay stops here and calls `work`, whose own ops are
/// not captured. It must therefore own what it uses.
Tensor compute_on(const Device& device, const std::vector<Tensor>& inputs, WorkElsewhere work);

}  // namespace ingot
