#pragma once

#include <cstdint>

#include "ingot/data.h"
#include "ingot/evaluate.h"
#include "ingot/model.h"

namespace ingot {

/// How far a model's predictions are from a reference's, over the tokens that are scored.
struct Comparison {
  Evaluation model;
  Evaluation reference;
  /// The mean of sum(p log(p / q)), in nats, for the reference's p and the model's q.
  double kl_divergence = 0;
  /// The share of positions at which one token is a first choice of both.
  double same_top_token = 0;
};

/// Runs both models on `batch` rows at a time, such as those of `windows_of`. They are on one
/// device, and their ids stand for the same tokens. Memory does not grow with the number of rows.
Comparison compare(const Model& model, const Model& reference, const ScoredRows& rows,
                   int64_t batch = 1);

}  // namespace ingot
