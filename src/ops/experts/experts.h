#pragma once

#include <array>
#include <cstdint>

#include "ingot/tensor.h"
#include "ops/project/project.h"

// A mixture of experts. Routing stays on the device, so a step with it can be captured, and no
// expert has a limit on its rows.

namespace ingot {

/// Each `[rows, choices]`, the likeliest first.
struct Choices {
  Tensor experts;  ///< i32.
  Tensor weights;  ///< f32: their probabilities, with a gradient.
};

/// Throws unless the kernels can choose so many.
void check_choices(int64_t expert_count, int64_t count);

/// The `count` largest of each row of a softmax over `[rows, experts]`; of equals, the first. If it
/// `normalises`, the chosen probabilities sum to 1.
Choices choose_experts(const Tensor& logits, int64_t count, bool normalises);

/// The number of experts, times the sum over them of their choices for each row and their mean
/// probability. An even load gives the number of choices. From the Switch Transformer.
Tensor balancing_loss(const Tensor& logits, const Choices& choices);

/// SwiGLU feed-forward parts, each a stack `[experts, outputs, inputs]` in any type.
struct ExpertWeights {
  Tensor gate;
  Tensor up;
  Tensor down;
  std::array<Tensor, 3> scales = {};  ///< For the rows of each, if it is fp8.

  std::array<LinearWeights, 2> widening() const {
    return {{{.weight = gate, .scales = scales[0]}, {.weight = up, .scales = scales[1]}}};
  }
  std::array<LinearWeights, 1> narrowing() const {
    return {{{.weight = down, .scales = scales[2]}}};
  }
};

/// For each row of `x`, the weighted sum of what its experts make of it.
Tensor mix_experts(const Tensor& x, const Choices& choices, const ExpertWeights& weights);

/// Row r is the sum over j of `weights[r, j]` times a row of `results`: the one that `places[r, j]`
/// names, or without places number `r * choices + j`.
Tensor collect_rows(const Tensor& results, const Tensor& weights, const Tensor& places = {});
/// `sum` plus that, without places and with no gradient. `sum` may be overwritten.
Tensor add_collected_rows(const Tensor& sum, const Tensor& results, const Tensor& weights);

}  // namespace ingot
