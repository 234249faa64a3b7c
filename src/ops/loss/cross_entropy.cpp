#include "kernels/cross_entropy.h"

#include "core/error.h"
#include "ingot/rows.h"
#include "kernels/score_totals.h"
#include "ops/shared/checks.h"
#include "ops/shared/row_strategy.h"

namespace ingot {
namespace {

constexpr const char* op = "cross_entropy";

/// The checked arguments that every pass has.
struct Scored {
  Scored(const Tensor& all_logits, const Tensor& all_targets, const Tensor& all_scores,
         const CrossEntropyOptions& options)
      : logits(require_rows(op, "the logits", all_logits, all_logits)),
        targets(require_array(op, "the targets", all_targets, all_logits, DType::i32,
                              {logits.shape[0]})),
        scores(require_array(op, "the scores", all_scores, all_logits, DType::f32,
                             {logits.shape[0], 4})),
        scoring{options.ignore_index, options.label_smoothing, u32(logits.strides[0])} {
    if (logits.shape[1] == 0) fail("{}: rows of logits cannot be empty", op);
    if (!(options.label_smoothing >= 0 && options.label_smoothing < 1)) {
      fail("{}: label smoothing must be at least 0 and below 1, got {}", op,
           options.label_smoothing);
    }
  }

  View logits;
  View targets;
  View scores;
  kernels::Scoring scoring;
};

void score(Scored work, const View& gradients, float scale) {
  work.scoring.gradient_stride = work.scoring.stride;
  launch_rows(work.logits, plan_rows({work.logits}, {.only_reduces = !gradients.present()}),
              kernels::score_logits, [&](RowTeams teams, Range rows, const View& partials) {
                return kernels::ScoreLogits{.rows = teams,
                                            .scoring = work.scoring,
                                            .has_gradients = gradients.present(),
                                            .scale = scale,
                                            .logits = work.logits.slice(0, rows),
                                            .targets = work.targets.slice(0, rows),
                                            .scores = work.scores.slice(0, rows),
                                            .gradients = gradients.slice(0, rows),
                                            .partials = partials};
              });
}

}  // namespace

void rows::cross_entropy(const Tensor& logits, const Tensor& targets, const Tensor& scores,
                         const CrossEntropyOptions& options) {
  score({logits, targets, scores, options}, {}, 0);
}

void rows::cross_entropy_fused(const Tensor& logits, const Tensor& targets, const Tensor& scores,
                               float scale, const CrossEntropyOptions& options) {
  const Scored work(logits, targets, scores, options);
  score(work, work.logits, scale);
}

void rows::cross_entropy_backward(const Tensor& logits, const Tensor& targets, const Tensor& scores,
                                  const Tensor& loss_gradients, const Tensor& gradients,
                                  const CrossEntropyOptions& options) {
  Scored work(logits, targets, scores, options);
  const View results = require_rows(op, "the gradients", gradients, logits);
  const int64_t upstream_count = loss_gradients.element_count() == 1 ? 1 : results.shape[0];
  const View upstream = require_array(op, "the losses' gradients", loss_gradients, logits,
                                      DType::f32, {upstream_count})
                            .broadcast({results.shape[0]});
  work.scoring.gradient_stride = u32(results.strides[0]);

  // With nothing to reduce, each group takes one stretch and needs no other.
  RowPlan how = plan_rows({work.logits, results});
  if (how.team_size >= group_size) {
    how.strategy = RowStrategy::group;
    how.team_size = std::max<int64_t>(
        group_size, std::bit_ceil(u32(divide_up(results.shape[1], how.packs * pack_size))));
  }
  launch_rows(work.logits, how, kernels::score_logits_backward,
              [&](RowTeams teams, Range rows, const View&) {
                return kernels::ScoreLogitsBackward{.rows = teams,
                                                    .scoring = work.scoring,
                                                    .upstream_stride = u32(upstream.strides[0]),
                                                    .logits = work.logits.slice(0, rows),
                                                    .targets = work.targets.slice(0, rows),
                                                    .scores = work.scores.slice(0, rows),
                                                    .upstream = upstream.slice(0, rows),
                                                    .gradients = results.slice(0, rows)};
              });
}

void rows::total_scores(const Tensor& scores, const Tensor& totals) {
  const int64_t count = scores.element_count() / 4;
  const View all =
      require_array("total_scores", "the scores", scores, scores, DType::f32, {count, 4});
  const View sums = require_array("total_scores", "the totals", totals, scores, DType::f32, {4});
  launch_in_parts(all.device, {count}, [&](const Part& part) {
    return plan(all.device, kernels::total_scores,
                {.rows = RowTeams{1, part[0].size(), group_size},
                 .accumulates = part[0].begin > 0,
                 .scores = all.slice(0, part[0]),
                 .totals = sums},
                1);
  });
}

}  // namespace ingot
