#include "ingot/evaluate.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "ingot/autograd.h"
#include "ingot/ops.h"
#include "train/check_batch.h"

namespace ingot {

Evaluator::Evaluator(Model model, int64_t batch, int64_t context,
                     std::shared_ptr<ProcessGroup> group, bool packed)
    : model_(std::move(model)),
      group_(group ? std::move(group) : ProcessGroup::alone()),
      inputs_(Tensor::empty(model_.device(), {batch, context}, DType::i32)),
      targets_(Tensor::empty(model_.device(), {batch, context}, DType::i32)),
      positions_(packed ? Tensor::empty(model_.device(), {batch, context}, DType::i32) : Tensor()),
      graph_(capture()) {}

Graph Evaluator::capture() {
  return Graph::capture(model_.device(), [&] {
    const NoGrad no_grad;
    const TokenScores scores =
        score_tokens(model_(inputs_, {.example_positions = positions_}), targets_);
    sums_ = concatenate({reshape(sum(scores.losses), {1}), reshape(sum(scores.correct), {1})}, 0);
  });
}

Evaluation Evaluator::operator()(std::span<const int32_t> ids, int64_t max_tokens) const {
  return (*this)(Tokens(std::vector(ids.begin(), ids.end())), max_tokens);
}

Evaluation Evaluator::operator()(const Tokens& ids, int64_t max_tokens) const {
  return (*this)(windows_of(ids, inputs_.size(1)), max_tokens);
}

Evaluation Evaluator::operator()(const ScoredRows& rows, int64_t max_tokens) const {
  const int64_t row_count = inputs_.size(0);
  const int64_t context = inputs_.size(1);
  const int64_t taken_count = max_tokens > 0 && max_tokens < rows.token_count
                                  ? std::max<int64_t>(max_tokens / context, 1)
                                  : rows.count;

  const ProcessGroup::Place place = group_->place();
  std::array<double, 3> totals{};
  auto& [loss, correct, tokens] = totals;
  for (int64_t first = place.rank * row_count; first < taken_count;
       first += place.size * row_count) {
    Batch batch;
    for (int64_t row = first; row < std::min(first + row_count, taken_count); ++row) {
      rows.append(row * rows.count / taken_count, batch);
    }
    check_batch(model_, batch);
    tokens += static_cast<double>(std::ssize(batch.targets) -
                                  std::ranges::count(batch.targets, ignored_target));
    batch.inputs.resize(row_count * context, 0);
    batch.targets.resize(row_count * context, ignored_target);
    if (batch.positions.empty() == positions_.defined()) {
      fail("the evaluator and its rows disagree on whether examples are packed");
    }
    if (positions_.defined()) {
      batch.positions.resize(row_count * context, 0);
      positions_.write_ids(batch.positions);
    }
    inputs_.write_ids(batch.inputs);
    targets_.write_ids(batch.targets);
    graph_.replay();
    const std::vector<float> sums = sums_.to_floats();
    loss += sums[0];
    correct += sums[1];
  }
  group_->sum(totals);
  return {loss / tokens, correct / tokens, static_cast<int64_t>(tokens)};
}

}  // namespace ingot
