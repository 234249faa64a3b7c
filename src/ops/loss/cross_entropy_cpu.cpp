#include <cmath>
#include <functional>
#include <limits>

#include "core/dtype.h"
#include "ingot/rows.h"
#include "kernels/cross_entropy.h"
#include "kernels/score_totals.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/simd_rows.h"

namespace ingot::kernels {
namespace {

using enum rows::Score;

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

/// A batch of either pass.
template <typename Arguments>
struct ScoredRows {
  const Arguments& arguments;
  const simd::Batch& batch;
  const Scoring& scoring = arguments.scoring;
  const int32_t* targets = elements<int32_t>(arguments.targets) + batch.first;
  float* scores = elements<float>(arguments.scores) + 4 * batch.first;
  simd::Rows logits = batch.of(arguments.logits, scoring.stride);

  bool is_scored(size_t row) const {
    return targets[row] != scoring.ignored && static_cast<uint32_t>(targets[row]) < batch.width;
  }

  bool is_any_scored() const {
    for (size_t row = 0; row < batch.count; ++row) {
      if (is_scored(row)) return true;
    }
    return false;
  }

  std::byte* target_in(simd::Rows matrix, size_t row) const {
    return matrix[row].data + targets[row] * size_of(matrix.dtype);
  }

  float target_logit(size_t row) const {
    float logit = 0;
    widen(logits.dtype, target_in(logits, row), &logit, 1);
    return logit;
  }

  void score(size_t row, float maximum, float sum) const {
    const float log_sum = sum == 0 ? 0 : std::log(sum);
    const float chosen = target_logit(row);
    float expected = (1 - scoring.smoothing) * chosen;
    if (scoring.smoothing > 0)
      expected +=
          scoring.smoothing * simd::sum(logits[row], batch.width) / static_cast<float>(batch.width);
    float* own = scores + 4 * row;
    own[loss] = log_sum + (maximum - expected);
    own[correct] = chosen == maximum && simd::finite_maximum(logits[row], targets[row]) < maximum;
    own[log_denominator] = maximum + log_sum;
  }
};

/// The gradients of a batch, from a mapping of each row that makes its probabilities.
template <typename Arguments>
class ScoreGradients {
 public:
  explicit ScoreGradients(const ScoredRows<Arguments>& rows) : rows_(rows) {}

  /// `chosen` is the target's probability.
  void set(size_t row, simd::Mapping mapping, float chosen, float upstream) {
    const float smoothing = rows_.scoring.smoothing;
    const float offset = -upstream * smoothing / static_cast<float>(rows_.batch.width);
    mappings_[row] = {mapping.shift, mapping.factor * upstream, offset};
    for_targets_[row] = upstream * (chosen - (1 - smoothing)) + offset;
  }

  void write(simd::Rows values, bool is_exponential, Scratch& scratch) const {
    const simd::Batch& batch = rows_.batch;
    const simd::Rows gradients = batch.of(rows_.arguments.gradients, rows_.scoring.gradient_stride);
    if (rows_.is_any_scored()) simd::map_rows(batch, values, mappings_, gradients, is_exponential);
    for (size_t row = 0; row < batch.count; ++row) {
      if (rows_.is_scored(row)) {
        narrow(gradients.dtype, &for_targets_[row], rows_.target_in(gradients, row), 1);
        continue;
      }
      const Scratch::Scope scope(scratch);
      float* same = scratch.floats(batch.width);
      std::fill_n(same, batch.width,
                  rows_.targets[row] == rows_.scoring.ignored ? 0 : not_a_number);
      simd::narrow(gradients.dtype, same, gradients[row].data, batch.width);
    }
  }

 private:
  const ScoredRows<Arguments>& rows_;
  simd::ByRow<simd::Mapping> mappings_{};
  simd::ByRow<float> for_targets_{};
};

void score_batch(const ScoreLogits& arguments, const simd::Batch& batch, Scratch& scratch) {
  const ScoredRows<ScoreLogits> rows{arguments, batch};
  std::fill_n(rows.scores, 4 * batch.count, 0.0F);
  for (size_t row = 0; row < batch.count; ++row) {
    if (rows.targets[row] == arguments.scoring.ignored) continue;
    rows.scores[4 * row + loss] = not_a_number;
    rows.scores[4 * row + counted] = 1;
  }
  ScoreGradients gradients(rows);
  float* exponentials =
      arguments.has_gradients ? scratch.floats(batch.count * batch.width) : nullptr;
  if (rows.is_any_scored()) {
    const simd::ByRow<float> maxima = simd::finite_maxima(batch, rows.logits);
    const simd::ByRow<float> sums = simd::exp_shifted(batch, rows.logits, maxima, exponentials);
    for (size_t row = 0; row < batch.count; ++row) {
      if (!rows.is_scored(row)) continue;
      rows.score(row, maxima[row], sums[row]);
      if (exponentials == nullptr) continue;
      const float factor = sums[row] == 0 ? 0 : 1 / sums[row];
      gradients.set(row, {.factor = factor},
                    exponentials[row * batch.width + rows.targets[row]] * factor, arguments.scale);
    }
  }
  if (arguments.has_gradients) gradients.write({exponentials, batch.width}, false, scratch);
}

}  // namespace

void run_on_host(const ScoreLogits& arguments, ThreadPool& threads) {
  simd::Batches(arguments.rows.count, arguments.rows.width)
      .run(threads, std::bind_front(score_batch, std::cref(arguments)));
}

void run_on_host(const ScoreLogitsBackward& arguments, ThreadPool& threads) {
  const float* upstream = elements<float>(arguments.upstream);
  const simd::Batches batches(arguments.rows.count, arguments.rows.width);
  batches.run(threads, [&](const simd::Batch& batch, Scratch& scratch) {
    const ScoredRows<ScoreLogitsBackward> rows{arguments, batch};
    ScoreGradients gradients(rows);
    for (size_t row = 0; row < batch.count; ++row) {
      if (!rows.is_scored(row)) continue;
      const float shift = rows.scores[4 * row + log_denominator];
      gradients.set(row, {.shift = shift, .factor = 1}, std::exp(rows.target_logit(row) - shift),
                    upstream[(batch.first + row) * arguments.upstream_stride]);
    }
    gradients.write(rows.logits, true, scratch);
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
