#include <cmath>
#include <limits>

#include "ingot/rows.h"
#include "kernels/cross_entropy.h"
#include "kernels/score_totals.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/simd_rows.h"

namespace ingot::kernels {
namespace {

using enum rows::Score;

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

bool is_scored(int32_t target, const Scoring& scoring, size_t width) {
  return target != scoring.ignored && static_cast<uint32_t>(target) < width;
}

/// One row of either pass.
template <typename Arguments>
struct ScoredRow {
  const Arguments& arguments;
  size_t row;
  size_t width = arguments.rows.width;
  const Scoring& scoring = arguments.scoring;
  int32_t target = elements<int32_t>(arguments.targets)[row];
  simd::Row logits = simd::row_at(arguments.logits, row* scoring.stride);

  float target_logit() const {
    float logit = 0;
    copy_floats(arguments.logits, row * scoring.stride + target, 1, &logit);
    return logit;
  }

  /// `mapping` makes the probabilities of `values`, and `chosen` is the target's.
  void write_gradients(simd::Row values, simd::Mapping mapping, float chosen,
                       float upstream) const {
    const size_t start = row * scoring.gradient_stride;
    mapping.factor *= upstream;
    mapping.offset = -upstream * scoring.smoothing / static_cast<float>(width);
    simd::map_row(values, mapping, simd::row_at(arguments.gradients, start), width);
    const float own = upstream * (chosen - (1 - scoring.smoothing)) + mapping.offset;
    store_floats(arguments.gradients, start + target, 1, &own);
  }

  void write_unscored_gradients(Scratch& scratch) const {
    float* gradients = scratch.floats(width);
    std::fill_n(gradients, width, target == scoring.ignored ? 0 : not_a_number);
    store_floats(arguments.gradients, row * scoring.gradient_stride, width, gradients);
  }
};

}  // namespace

void run_on_host(const ScoreLogits& arguments, ThreadPool& threads) {
  const size_t width = arguments.rows.width;
  const Scoring& scoring = arguments.scoring;
  simd::for_each_row(threads, arguments.rows.count, width, [&](size_t row, Scratch& scratch) {
    const ScoredRow<ScoreLogits> it{arguments, row};
    float* scores = elements<float>(arguments.scores) + 4 * row;
    std::fill_n(scores, 4, 0.0F);
    if (it.target != scoring.ignored) {
      scores[loss] = not_a_number;
      scores[counted] = 1;
    }
    if (!is_scored(it.target, scoring, width)) {
      if (arguments.has_gradients) it.write_unscored_gradients(scratch);
      return;
    }
    const float maximum = simd::finite_maximum(it.logits, width);
    float* exponentials = arguments.has_gradients ? scratch.floats(width) : nullptr;
    const float sum = simd::exp_shifted(it.logits, maximum, exponentials, width);
    const float log_sum = sum == 0 ? 0 : std::log(sum);
    const float chosen = it.target_logit();
    float expected = (1 - scoring.smoothing) * chosen;
    if (scoring.smoothing > 0)
      expected += scoring.smoothing * simd::sum(it.logits, width) / static_cast<float>(width);
    scores[loss] = log_sum + (maximum - expected);
    scores[correct] = chosen == maximum && simd::finite_maximum(it.logits, it.target) < maximum;
    scores[log_denominator] = maximum + log_sum;
    if (exponentials == nullptr) return;
    const float factor = sum == 0 ? 0 : 1 / sum;
    it.write_gradients(exponentials, {.factor = factor}, exponentials[it.target] * factor,
                       arguments.scale);
  });
}

void run_on_host(const ScoreLogitsBackward& arguments, ThreadPool& threads) {
  const size_t width = arguments.rows.width;
  simd::for_each_row(threads, arguments.rows.count, width, [&](size_t row, Scratch& scratch) {
    const ScoredRow<ScoreLogitsBackward> it{arguments, row};
    if (!is_scored(it.target, it.scoring, width)) return it.write_unscored_gradients(scratch);
    const float shift = elements<float>(arguments.scores)[4 * row + log_denominator];
    it.write_gradients(it.logits, {.shift = shift, .is_exponential = true},
                       std::exp(it.target_logit() - shift),
                       elements<float>(arguments.upstream)[row * arguments.upstream_stride]);
  });
}

void run_on_host(const TotalScores& arguments, ThreadPool& /*threads*/) {
  const float* scores = elements<float>(arguments.scores);
  auto* totals = elements<float>(arguments.totals);
  for (const size_t column : {loss, correct, counted}) {
    double sum = arguments.accumulates ? totals[column] : 0;
    for (size_t row = 0; row < arguments.rows.width; ++row) sum += scores[4 * row + column];
    totals[column] = static_cast<float>(sum);
  }
  totals[3] = totals[counted] == 0 ? 0 : totals[loss] / totals[counted];
}

}  // namespace ingot::kernels
