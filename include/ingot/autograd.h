#pragma once

#include <functional>
#include <vector>

#include "ingot/tensor.h"

namespace ingot {

/// While one exists, ops on this thread record nothing on the tape.
class NoGrad {
 public:
  NoGrad();
  ~NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;

 private:
  bool was_recording_;
};

/// One gradient per input, in its shape and type. That of an input which needs none may be absent.
using Gradients = std::vector<Tensor>;
using GradientFunction = std::function<Gradients(const Tensor& output_gradient)>;

/// Puts an op on the tape, if any input requires a gradient. Absent inputs are allowed.
/// `gradient` may hold `output.detach()` but not `output`, which would then own itself.
void record(const Tensor& output, const std::vector<Tensor>& inputs, GradientFunction gradient);

/// Whether `record` would carry a gradient back to `input`, which may be absent.
bool needs_gradient(const Tensor& input);

/// For a gradient function whose kernel can add as it writes: removes and returns what has reached
/// `input` so far, if anything. The function's own gradient for `input` must then include it.
Tensor take_gradient(const Tensor& input);

/// `stage(input)`, keeping only the input for the backward pass, which runs the stage again.
/// It must give the same results both times.
Tensor recompute(const std::function<Tensor(const Tensor&)>& stage, const Tensor& input);

}  // namespace ingot
