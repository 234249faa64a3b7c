#pragma once

#include <array>
#include <cstdint>

#include "ingot/low_rank.h"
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

/// Experts are scored by a sigmoid, and lie in even groups, of which a row takes only those with
/// the largest sum of their two best.
struct SigmoidRouting {
  int64_t group_count = 1;
  int64_t chosen_group_count = 1;
  float scale = 1;         ///< Of the weights.
  float epsilon = 1e-20F;  ///< Added to the sum that normalises them.
};

void check_groups(int64_t expert_count, int64_t count, const SigmoidRouting& routing);

/// The weights are the scores. The f32 `biases`, which may be absent, count only for the choosing.
Choices choose_experts(const Tensor& logits, int64_t count, bool normalises,
                       const SigmoidRouting& routing, const Tensor& biases);

/// The number of experts, times the sum over them of their choices for each row and their mean
/// probability. An even load gives the number of choices. From the Switch Transformer.
Tensor balancing_loss(const Tensor& logits, const Choices& choices);

/// As if some experts shared the rows evenly and the others had none: the share of the former.
Tensor share_in_use(const Choices& choices, int64_t expert_count);

/// What stands between an expert's projections.
enum class ExpertCurve : uint8_t { swiglu, geglu, clamped_swiglu, squared_relu };

/// Feed-forward parts, each a stack `[experts, outputs, inputs]` in any type.
struct ExpertWeights {
  Tensor gate;  ///< Absent for the squared ReLU.
  Tensor up;
  Tensor down;
  std::array<Tensor, 3> scales = {};  ///< For the rows of each, if it is fp8.
  std::array<Tensor, 3> biases = {};  ///< `[experts, outputs]` for each, or none.
  ExpertCurve curve = ExpertCurve::swiglu;
  /// An adapter's, with a stack for each factor. The gate has the same `a` as what it gates.
  std::array<LowRank, 3> changes = {};

  bool is_changed() const { return changes[1].defined() || changes[2].defined(); }
  /// The gate's, that of what it gates, or the last.
  LinearWeights stack(size_t index) const { return index < 2 ? widening()[index] : narrowing()[0]; }
  bool clamps() const { return curve == ExpertCurve::clamped_swiglu; }
  /// Whether some kernels join such a gate with what it gates.
  bool has_swiglu() const { return curve == ExpertCurve::swiglu || clamps(); }
  std::array<LinearWeights, 2> widening() const {
    return {{{gate, biases[0], scales[0]}, {up, biases[1], scales[1]}}};
  }
  std::array<LinearWeights, 1> narrowing() const { return {{{down, biases[2], scales[2]}}}; }
};

/// For each row of `x`, the weighted sum of what its experts make of it.
Tensor mix_experts(const Tensor& x, const Choices& choices, const ExpertWeights& weights);

/// The same before the weighing, as a row for each choice, with no gradient. Absent unless
/// `project_chosen` takes the rows. Of `options`, only the norm counts.
Tensor try_chosen_experts(const Tensor& x, const Tensor& experts, const ExpertWeights& weights,
                          ProjectOptions options);

/// Row r is the sum over j of `weights[r, j]` times a row of `results`: the one that `places[r, j]`
/// names, or without places number `r * choices + j`.
Tensor collect_rows(const Tensor& results, const Tensor& weights, const Tensor& places = {});
/// `sum` plus that, without places and with no gradient. `sum` may be overwritten.
Tensor add_collected_rows(const Tensor& sum, const Tensor& results, const Tensor& weights);

}  // namespace ingot
