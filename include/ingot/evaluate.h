#pragma once

#include <cstdint>
#include <span>

#include "ingot/data.h"
#include "ingot/graph.h"
#include "ingot/model.h"
#include "ingot/objective.h"
#include "ingot/process_group.h"
#include "ingot/tokens.h"

namespace ingot {

class TrainingStep;

/// Of the next token, unless another objective says otherwise.
struct Evaluation {
  double loss = 0;      ///< The mean cross-entropy, in nats.
  double accuracy = 0;  ///< The share of tokens that were the model's first choice.
  int64_t tokens = 0;   ///< How many were predicted.
};

/// Scores a model, as its parameters are at each call, by replaying one captured forward pass.
class Evaluator {
 public:
  /// The processes of a `group` share out the windows, and all get the whole result. Only an
  /// evaluator that is `packed` takes packed examples.
  Evaluator(Model model, int64_t batch, int64_t context,
            std::shared_ptr<ProcessGroup> group = nullptr, bool packed = false);
  /// With a step's model, context and objective, and in the memory that the step leaves between
  /// runs.
  Evaluator(const TrainingStep& step, int64_t batch);

  /// Predicts every token but the first, in windows of the context that do not overlap. If there
  /// are more than a nonzero `max_tokens`, takes windows spread evenly over the text.
  Evaluation operator()(std::span<const int32_t> ids, int64_t max_tokens = 0) const;
  Evaluation operator()(const Tokens& ids, int64_t max_tokens = 0) const;
  Evaluation operator()(const ScoredRows& rows, int64_t max_tokens = 0) const;

  size_t memory_bytes() const { return graph_.memory_bytes(); }

 private:
  void queue_totals();

  Model model_;
  std::shared_ptr<ProcessGroup> group_;
  std::shared_ptr<const Objective> objective_;
  Fields fields_;
  Tensor sums_;  // Of the losses, and of the correct predictions.
  Graph graph_;
};

}  // namespace ingot
