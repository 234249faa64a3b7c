#pragma once

#include "ingot/ops.h"

// Losses beside those of ops.h. The operands have one shape, and results are f32.

namespace ingot {

Tensor mean_absolute_error(const Tensor& prediction, const Tensor& target);

/// Half the square of an error up to `delta`, and a straight line from there.
Tensor huber_loss(const Tensor& prediction, const Tensor& target, float delta = 1,
                  LossReduction reduction = LossReduction::mean);

/// Of the sigmoid of `logits`, against probabilities.
Tensor binary_cross_entropy(const Tensor& logits, const Tensor& target,
                            LossReduction reduction = LossReduction::mean);

/// For each row, of the softmax of `logits` from the probabilities in `target`.
Tensor kl_divergence(const Tensor& logits, const Tensor& target,
                     LossReduction reduction = LossReduction::mean);

}  // namespace ingot
