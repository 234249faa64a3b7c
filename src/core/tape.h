#pragma once

#include <memory>
#include <vector>

#include "ingot/autograd.h"

namespace ingot {

/// A parameter, or an op whose output needs a gradient.
struct TapeNode {
  bool is_parameter = false;
  std::vector<std::shared_ptr<TapeNode>> inputs;  ///< Null for those that need no gradient.
  GradientFunction function;                      ///< Empty once it has run.
  Tensor gradient;                                ///< The sum of what has arrived so far.
};

/// Calls `work` with the tape recording, from within a backward pass.
void with_recording(const std::function<void()>& work);

/// Carries `seed` back from `root` to the parameters. Addition is an op, so the caller brings it.
void propagate(const Tensor& root, const Tensor& seed, Tensor (*add)(const Tensor&, const Tensor&));

}  // namespace ingot
