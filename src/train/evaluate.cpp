#include "ingot/evaluate.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "ingot/autograd.h"
#include "ingot/training_step.h"
#include "model/decoder.h"
#include "train/fields.h"

namespace ingot {

Evaluator::Evaluator(Model model, int64_t batch, int64_t context,
                     std::shared_ptr<ProcessGroup> group, bool packed)
    : model_(std::move(model)),
      group_(group ? std::move(group) : ProcessGroup::alone()),
      objective_(objective_or_usual(nullptr)),
      fields_(make_fields(model_, {batch, context}, {.packed = packed})),
      graph_(Graph::capture(model_.device(), [&] { queue_totals(); })) {}

Evaluator::Evaluator(const TrainingStep& step, int64_t batch)
    : model_(step.model()),
      group_(step.options().group ? step.options().group : ProcessGroup::alone()),
      objective_(objective_or_usual(step.options().objective)),
      fields_(make_fields(model_, {batch, step.options().context}, step.options())),
      graph_(step.graph().capture_beside([&] { queue_totals(); })) {}

void Evaluator::queue_totals() {
  if (const int64_t context = fields_.inputs.size(1);
      context > model_.config().context * objective_->texts_in_row())
    fail("the input has {} tokens and the model's context is {}", context, model_.config().context);
  const NoGrad no_grad;
  sums_ = side_by_side(objective_->totals(model_, fields_));
}

Evaluation Evaluator::operator()(std::span<const int32_t> ids, int64_t max_tokens) const {
  return (*this)(Tokens(std::vector(ids.begin(), ids.end())), max_tokens);
}

Evaluation Evaluator::operator()(const Tokens& ids, int64_t max_tokens) const {
  return (*this)(windows_of(ids, fields_.inputs.size(1)), max_tokens);
}

Evaluation Evaluator::operator()(const ScoredRows& rows, int64_t max_tokens) const {
  const int64_t row_count = fields_.inputs.size(0);
  const int64_t context = fields_.inputs.size(1);
  const int64_t taken_count = max_tokens > 0 && max_tokens < rows.token_count
                                  ? std::max<int64_t>(max_tokens / context, 1)
                                  : rows.count;

  const ProcessGroup::Place place = group_->place();
  std::array<double, 3> totals{};
  auto& [loss, correct, tokens] = totals;
  // Processes that lend each other weights take every pass together, even without rows.
  const int64_t end = taken_count + (model_.decoder().store() ? place.rank * row_count : 0);
  for (int64_t first = place.rank * row_count; first < end; first += place.size * row_count) {
    Batch batch;
    for (int64_t row = first; row < std::min(first + row_count, taken_count); ++row) {
      rows.append(row * rows.count / taken_count, batch);
    }
    if (first < taken_count && batch.positions.empty() == fields_.positions.defined())
      fail("the evaluator and its rows disagree on whether examples are packed");
    tokens += static_cast<double>(objective_->count(batch, 0, batch.targets.size()));
    write_fields(model_, std::move(batch), fields_);
    graph_.replay();
    const std::vector<float> sums = sums_.to_floats();
    loss += sums[0];
    correct += sums[1];
  }
  group_->sum(totals);
  return {loss / tokens, correct / tokens, static_cast<int64_t>(tokens)};
}

}  // namespace ingot
