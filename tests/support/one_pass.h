#pragma once

#include <vector>

#include "ingot/generate.h"

// Holds generation to one pass of a `small_model` over the whole text, on the CPU.

namespace ingot::testing {

/// The error of the logits after each piece, all together.
double error_of_pieces(const Model& model, const std::vector<int>& pieces);

/// Whether each of the reply's tokens has the log-probability that `reference` gives it.
void expect_scores_of_one_pass(const Model& reference, std::vector<int32_t> ids,
                               const Generation& reply);

}  // namespace ingot::testing
