#include <cmath>
#include <limits>

#include "ingot/rows.h"
#include "kernels/cross_entropy.h"
#include "kernels/score_totals.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/simd.h"

namespace ingot::kernels {
namespace {

using enum rows::Score;

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

/// From `exponentials`, which are the probabilities times `sum`; null for a target that is not
/// valid.
template <typename Arguments>
void write_gradients(const Arguments& arguments, size_t row, const float* exponentials, float sum,
                     float upstream, Scratch& scratch) {
  const size_t width = arguments.rows.width;
  const Scoring& scoring = arguments.scoring;
  const int32_t target = elements<int32_t>(arguments.targets)[row];
  float* gradients = room_for(arguments.gradients, row * scoring.gradient_stride, width, scratch);
  if (exponentials == nullptr) {
    std::fill_n(gradients, width, target == scoring.ignored ? 0 : not_a_number);
  } else {
    const float factor = sum == 0 ? 0 : upstream / sum;
    const float spread = upstream * scoring.smoothing / static_cast<float>(width);
    for (size_t i = 0; i < width; ++i) gradients[i] = exponentials[i] * factor - spread;
    gradients[target] -= upstream * (1 - scoring.smoothing);
  }
  store_floats(arguments.gradients, row * scoring.gradient_stride, width, gradients);
}

bool is_scored(int32_t target, const Scoring& scoring, size_t width) {
  return target != scoring.ignored && static_cast<uint32_t>(target) < width;
}

}  // namespace

void run_on_host(const ScoreLogits& arguments, ThreadPool& threads) {
  const size_t width = arguments.rows.width;
  const Scoring& scoring = arguments.scoring;
  threads.for_each(arguments.rows.count, grain_for(width), [&](size_t row, Scratch& scratch) {
    const int32_t target = elements<int32_t>(arguments.targets)[row];
    float* scores = elements<float>(arguments.scores) + 4 * row;
    std::fill_n(scores, 4, 0.0F);
    if (target != scoring.ignored) {
      scores[loss] = not_a_number;
      scores[counted] = 1;
    }
    float* exponentials = nullptr;
    float sum = 0;
    if (is_scored(target, scoring, width)) {
      const float* logits = load_floats(arguments.logits, row * scoring.stride, width, scratch);
      const float maximum = simd::finite_maximum(logits, width);
      exponentials = scratch.floats(width);
      sum = simd::exp_shifted(logits, maximum, exponentials, width);
      const float log_sum = sum == 0 ? 0 : std::log(sum);
      float expected = (1 - scoring.smoothing) * logits[target];
      if (scoring.smoothing > 0) {
        expected += scoring.smoothing * simd::sum(logits, width) / static_cast<float>(width);
      }
      scores[loss] = log_sum + (maximum - expected);
      scores[correct] = logits[target] == maximum && simd::finite_maximum(logits, target) < maximum;
      scores[log_denominator] = maximum + log_sum;
    }
    if (arguments.has_gradients)
      write_gradients(arguments, row, exponentials, sum, arguments.scale, scratch);
  });
}

void run_on_host(const ScoreLogitsBackward& arguments, ThreadPool& threads) {
  const size_t width = arguments.rows.width;
  threads.for_each(arguments.rows.count, grain_for(width), [&](size_t row, Scratch& scratch) {
    float* probabilities = nullptr;
    if (is_scored(elements<int32_t>(arguments.targets)[row], arguments.scoring, width)) {
      probabilities = scratch.floats(width);
      simd::exp_shifted(
          load_floats(arguments.logits, row * arguments.scoring.stride, width, scratch),
          elements<float>(arguments.scores)[4 * row + log_denominator], probabilities, width);
    }
    const float upstream = elements<float>(arguments.upstream)[row * arguments.upstream_stride];
    write_gradients(arguments, row, probabilities, 1, upstream, scratch);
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
