#pragma once

#include <string>
#include <vector>

#include "ingot/device.h"

namespace ingot::cli {

/// Of one op in one type, with its gradients.
struct Finding {
  std::string name;
  DType dtype;
  double error = 0;  ///< Relative to the CPU's results in f32.
  double limit = 0;
  std::string failure = {};  ///< Where it could not run.

  bool passes() const { return failure.empty() && error <= limit; }
};

/// Runs the main kernels in each type that the device has.
std::vector<Finding> check_device(const Device& device);

}  // namespace ingot::cli
