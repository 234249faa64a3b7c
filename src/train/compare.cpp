#include "ingot/compare.h"

#include <algorithm>

#include "core/error.h"
#include "ingot/autograd.h"
#include "ingot/ops.h"
#include "train/check_batch.h"

namespace ingot {
namespace {

// Several tensors of this many logits are held at once. More reads the output matrices less often.
constexpr int64_t logits_at_once = int64_t{1} << 24;

/// One row for each token of the batch.
Tensor hidden_rows(const Model& model, const Batch& batch, int64_t row_count) {
  const auto as_rows = [&](const std::vector<int32_t>& ids) {
    return ids.empty()
               ? Tensor()
               : Tensor::from_ids(model.device(), {row_count, std::ssize(ids) / row_count}, ids);
  };
  const Tensor states =
      model.hidden_states(as_rows(batch.inputs), {.example_positions = as_rows(batch.positions)});
  return reshape(states, {std::ssize(batch.inputs), -1});
}

Tensor less_maximum(const Tensor& logits) { return logits - max(logits, -1, true); }

/// Adds to sums that are kept where the means will be.
void add_scores(const Tensor& logits, const Tensor& targets, Evaluation& sums) {
  const TokenScores scores = score_tokens(logits, targets);
  sums.loss += sum(scores.losses).to_floats()[0];
  sums.accuracy += sum(scores.correct).to_floats()[0];
  sums.tokens += static_cast<int64_t>(sum(scores.counted).to_floats()[0]);
}

void add_tokens(const Tensor& own_logits, const Tensor& reference_logits,
                std::span<const int32_t> targets, Comparison& sums) {
  const Tensor target_ids = Tensor::from_ids(own_logits.device(), {std::ssize(targets)}, targets);
  add_scores(own_logits, target_ids, sums.model);
  add_scores(reference_logits, target_ids, sums.reference);

  const Tensor own = less_maximum(cast(own_logits, DType::f32));
  const Tensor reference = less_maximum(cast(reference_logits, DType::f32));
  const std::vector<float> divergences =
      sum(softmax(reference) * (log_softmax(reference) - log_softmax(own)), -1).to_floats();
  // Neither term is above 0, so their sum is 0 only for a token that both put first.
  const std::vector<float> best_of_both = max(own + reference, -1).to_floats();
  for (size_t i = 0; i < targets.size(); ++i) {
    if (targets[i] == ignored_target) continue;
    sums.kl_divergence += divergences[i];
    sums.same_top_token += best_of_both[i] == 0 ? 1 : 0;
  }
}

Comparison means_of(Comparison sums) {
  if (sums.model.tokens == 0) fail("compare: the rows have no token to predict");
  for (double* it : {&sums.model.loss, &sums.model.accuracy, &sums.reference.loss,
                     &sums.reference.accuracy, &sums.kl_divergence, &sums.same_top_token}) {
    *it /= static_cast<double>(sums.model.tokens);
  }
  // Rounding can take that of two models that are nearly the same below 0.
  sums.kl_divergence = std::max(sums.kl_divergence, 0.0);
  return sums;
}

}  // namespace

Comparison compare(const Model& model, const Model& reference, const ScoredRows& rows,
                   int64_t batch) {
  const int64_t vocabulary_size = model.config().vocabulary_size;
  if (reference.config().vocabulary_size != vocabulary_size) {
    fail("compare: the model's vocabulary has {} tokens, and the reference's {}", vocabulary_size,
         reference.config().vocabulary_size);
  }
  if (model.device() != reference.device()) {
    fail("compare: both models must be loaded on one Device, not on two ({} and {})",
         model.device().name(), reference.device().name());
  }
  if (batch < 1) fail("compare: the batch is {}, but should be at least 1", batch);

  const NoGrad no_grad;
  const int64_t step = std::max<int64_t>(logits_at_once / vocabulary_size, 1);
  Comparison sums;
  for (int64_t first = 0; first < rows.count; first += batch) {
    const int64_t row_count = std::min(batch, rows.count - first);
    Batch tokens;
    for (int64_t row = first; row < first + row_count; ++row) rows.append(row, tokens);
    check_batch(model, tokens);
    const Tensor own_states = hidden_rows(model, tokens, row_count);
    const Tensor reference_states = hidden_rows(reference, tokens, row_count);
    for (int64_t begin = 0; begin < std::ssize(tokens.targets); begin += step) {
      const int64_t end = std::min<int64_t>(begin + step, std::ssize(tokens.targets));
      add_tokens(model.logits(slice(own_states, 0, begin, end)),
                 reference.logits(slice(reference_states, 0, begin, end)),
                 std::span(tokens.targets).subspan(begin, end - begin), sums);
    }
  }
  return means_of(sums);
}

}  // namespace ingot
