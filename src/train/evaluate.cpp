#include "ingot/evaluate.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "ingot/autograd.h"
#include "ingot/data.h"
#include "ingot/ops.h"

namespace ingot {

Evaluator::Evaluator(Model model, int64_t batch, int64_t context,
                     std::shared_ptr<ProcessGroup> group)
    : model_(std::move(model)),
      group_(group ? std::move(group) : ProcessGroup::alone()),
      inputs_(Tensor::empty(model_.device(), {batch, context}, DType::i32)),
      targets_(Tensor::empty(model_.device(), {batch, context}, DType::i32)),
      graph_(capture()) {}

Graph Evaluator::capture() {
  return Graph::capture(model_.device(), [&] {
    const NoGrad no_grad;
    const TokenScores scores = score_tokens(model_(inputs_), targets_);
    sums_ = concatenate({reshape(sum(scores.losses), {1}), reshape(sum(scores.correct), {1})}, 0);
  });
}

Evaluation Evaluator::operator()(std::span<const int32_t> ids, int64_t max_tokens) const {
  return (*this)(Tokens(std::vector(ids.begin(), ids.end())), max_tokens);
}

Evaluation Evaluator::operator()(const Tokens& ids, int64_t max_tokens) const {
  if (ids.size() < 2) fail("evaluation needs at least 2 tokens, and the text has {}", ids.size());
  const int64_t row_count = inputs_.size(0);
  const int64_t context = inputs_.size(1);
  const int64_t target_count = ids.size() - 1;
  const int64_t window_count = (target_count + context - 1) / context;
  const int64_t taken_count = max_tokens > 0 && max_tokens < target_count
                                  ? std::max<int64_t>(max_tokens / context, 1)
                                  : window_count;

  const ProcessGroup::Place place = group_->place();
  std::array<double, 3> totals{};
  auto& [loss, correct, tokens] = totals;
  Batch batch;
  for (int64_t first = place.rank * row_count; first < taken_count;
       first += place.size * row_count) {
    batch.inputs.assign(row_count * context, 0);
    batch.targets.assign(row_count * context, ignored_target);
    for (int64_t row = 0; row < std::min(row_count, taken_count - first); ++row) {
      const int64_t start = (first + row) * window_count / taken_count * context;
      const auto window = ids.read(start, std::min(context, target_count - start) + 1);
      model_.check_ids(window);
      std::copy(window.begin(), window.end() - 1, batch.inputs.begin() + row * context);
      std::copy(window.begin() + 1, window.end(), batch.targets.begin() + row * context);
      tokens += static_cast<double>(window.size() - 1);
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
