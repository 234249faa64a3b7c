#include "ops/loss/loss.h"

#include "core/error.h"
#include "ingot/autograd.h"
#include "ops/arithmetic/arithmetic.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

Tensor column(const Tensor& scores, int index, const Shape& shape) {
  return Tensor(scores.view().select(scores.rank() - 1, index).reshape(shape));
}

/// The loss, on the tape, and the scores that it was made from.
std::pair<Tensor, Tensor> score(const char* op, const Tensor& logits, const Tensor& targets,
                                const CrossEntropyOptions& options) {
  require_targets(op, logits, targets);
  const Tensor x = with_even_rows(logits);
  const Tensor ids = contiguous(targets);
  const Tensor scores = Tensor::empty(x.device(), {ids.element_count(), 4});
  rows::cross_entropy(x, ids, scores, options);

  const ReducedLoss reduced(scores, options.reduction, targets.shape());
  const Tensor loss = reduced.value();
  record(loss, {logits}, [=](const Tensor& dy) {
    const Tensor dx = empty_like(x);
    rows::cross_entropy_backward(x, ids, scores, reduced.row_gradients(dy), dx, options);
    return Gradients{dx};
  });
  return {loss, scores};
}

}  // namespace

void require_targets(const char* op, const Tensor& x, const Tensor& targets) {
  require_floating(op, x);
  require_ids(op, targets);
  require_same_device(op, x, {targets});
  require_rank_at_least(op, x, 1);
  if (Shape(x.shape().begin(), x.shape().end() - 1) != targets.shape()) {
    fail("{}: needs a target for each row, got {} and targets of {}", op, to_string(x.shape()),
         to_string(targets.shape()));
  }
}

ReducedLoss::ReducedLoss(const Tensor& scores, LossReduction reduction, const Shape& target_shape) {
  if (reduction == LossReduction::none) {
    value_ = column(scores, rows::loss, target_shape);
    return;
  }
  const Tensor totals = Tensor::empty(scores.device(), {4});
  rows::total_scores(scores, totals);
  value_ = column(totals, reduction == LossReduction::sum ? rows::loss : 3, {});
  if (reduction == LossReduction::mean) count_ = column(totals, rows::counted, {});
}

Tensor ReducedLoss::row_gradients(const Tensor& upstream) const {
  return count_.defined() ? combine(Operation::divide_or_zero, upstream, count_)
                          : contiguous(upstream);
}

TokenScores score_tokens(const Tensor& logits, const Tensor& targets, CrossEntropyOptions options) {
  options.reduction = LossReduction::none;
  const auto [losses, scores] = score("score_tokens", logits, targets, options);
  return {losses, column(scores, rows::correct, targets.shape()),
          column(scores, rows::counted, targets.shape())};
}

Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     const CrossEntropyOptions& options) {
  return score("cross_entropy", logits, targets, options).first;
}

Tensor mean_squared_error(const Tensor& prediction, const Tensor& target) {
  require_floating("mean_squared_error", prediction);
  require_floating("mean_squared_error", target);
  if (prediction.shape() != target.shape()) {
    fail("mean_squared_error: shapes differ: {} and {}", to_string(prediction.shape()),
         to_string(target.shape()));
  }
  const Tensor difference = cast(prediction, DType::f32) - target;
  return mean(difference * difference);
}

}  // namespace ingot
