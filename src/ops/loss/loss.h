#pragma once

#include "ingot/rows.h"

namespace ingot {

/// Throws unless there is a target for each row of `x`.
void require_targets(const char* op, const Tensor& x, const Tensor& targets);

/// The loss of scored rows, as a reduction asks for it.
class ReducedLoss {
 public:
  ReducedLoss(const Tensor& scores, LossReduction reduction, const Shape& target_shape);

  /// A new handle each time, for the caller to put on the tape.
  Tensor value() const { return value_.detach(); }
  /// The gradient of each row's loss, or one for all, from that of `value`.
  Tensor row_gradients(const Tensor& upstream) const;

 private:
  Tensor value_;
  Tensor count_;  // For a mean.
};

}  // namespace ingot
