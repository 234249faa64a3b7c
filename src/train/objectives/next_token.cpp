#include <algorithm>

#include "ingot/objective.h"
#include "model/logit_chunks.h"

namespace ingot {

int64_t Objective::count(const Batch& batch, size_t begin, size_t end) const {
  const auto targets = std::span(batch.targets).subspan(begin, end - begin);
  return std::ssize(targets) - std::ranges::count(targets, ignored_target);
}

std::vector<Tensor> Objective::loss(const Model& model, const Fields& fields,
                                    const ForwardOptions& options) const {
  return {model.loss(fields.inputs, fields.targets, options)};
}

std::vector<Tensor> Objective::totals(const Model& model, const Fields& fields) const {
  const Tensor ids = reshape(fields.targets, {-1});
  const auto score = [=](const Tensor& rows, Range range) {
    const TokenScores scores =
        score_tokens(model.logits(rows), slice(ids, 0, range.begin, range.end));
    return concatenate({reshape(sum(scores.losses), {1, 1}), reshape(sum(scores.correct), {1, 1})},
                       1);
  };
  const Tensor sums = score_in_chunks(
      model.hidden_states(fields.inputs,
                          {.example_positions = fields.positions, .traits = fields.traits}),
      model.config().vocabulary_size, score);
  return {sum(slice(sums, 1, 0, 1)), sum(slice(sums, 1, 1, 2))};
}

Tensor log_probabilities(const Model& model, const Fields& fields, const ForwardOptions& options,
                         float temperature) {
  ForwardOptions pass = options;
  pass.example_positions = fields.positions;
  const auto logits_of = [=](const Tensor& rows) {
    return temperature == 1 ? model.logits(rows) : model.logits(rows) / temperature;
  };
  return -chunked_cross_entropy(model.hidden_states(fields.inputs, pass),
                                model.config().vocabulary_size, logits_of, fields.targets,
                                {.reduction = LossReduction::none});
}

}  // namespace ingot
