#include "ingot/autograd.h"
#include "kernels/cross_entropy.h"
#include "ops/arithmetic/arithmetic.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

/// Logits are the largest tensor of a step, so padded rows are read where they are.
View logit_rows(const Tensor& logits) {
  const std::optional<View> rows = logits.view().try_reshape(row_shape(logits.shape()));
  return rows && rows->strides[1] == 1 ? *rows : as_rows(logits);
}

View logit_gradients(const View& logits, const View& targets, const View& scores,
                     const View& loss_gradients) {
  const View gradients = allocate_aligned_rows(logits.device, logits.shape, logits.dtype);
  launch_rows(logits, kernels::score_logits_backward, [&](RowTeams teams, Range rows) {
    return kernels::ScoreLogitsBackward{.rows = teams,
                                        .stride = u32(logits.strides[0]),
                                        .gradient_stride = u32(gradients.strides[0]),
                                        .ignored = ignored_target,
                                        .logits = logits.slice(0, rows),
                                        .targets = targets.slice(0, rows),
                                        .scores = scores.slice(0, rows),
                                        .loss_gradients = loss_gradients.slice(0, rows),
                                        .gradients = gradients.slice(0, rows)};
  });
  return gradients;
}

TokenScores score(const char* op, const Tensor& logits, const Tensor& targets) {
  require_floating(op, logits);
  require_ids(op, targets);
  require_same_device(op, logits, {targets});
  require_rank_at_least(op, logits, 1);
  if (Shape(logits.shape().begin(), logits.shape().end() - 1) != targets.shape() ||
      logits.size(-1) == 0) {
    fail("{}: needs a row of logits for each target, got logits of {} and targets of {}", op,
         to_string(logits.shape()), to_string(targets.shape()));
  }

  const View x = logit_rows(logits);
  const View ids = as_flat(targets);
  const View scores = View::allocate(x.device, {x.shape[0], 4}, DType::f32);
  launch_rows(x, kernels::score_logits, [&](RowTeams teams, Range rows) {
    return kernels::ScoreLogits{.rows = teams,
                                .stride = u32(x.strides[0]),
                                .ignored = ignored_target,
                                .logits = x.slice(0, rows),
                                .targets = ids.slice(0, rows),
                                .scores = scores.slice(0, rows)};
  });

  const auto column = [&](int index) {
    return Tensor(scores.select(1, index).reshape(targets.shape()));
  };
  TokenScores result{.losses = column(0), .correct = column(1), .counted = column(2)};
  record(result.losses, {logits}, [x, ids, scores, shape = logits.shape()](const Tensor& dy) {
    return Gradients{Tensor(logit_gradients(x, ids, scores, as_flat(dy)).reshape(shape))};
  });
  return result;
}

}  // namespace

TokenScores score_tokens(const Tensor& logits, const Tensor& targets) {
  return score("score_tokens", logits, targets);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& targets) {
  const TokenScores scores = score("cross_entropy", logits, targets);
  const Tensor one = full(logits.device(), {}, 1);
  return sum(scores.losses) * combine(Operation::divide_or_zero, one, sum(scores.counted));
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
