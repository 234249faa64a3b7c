#pragma once

#include <span>

#include "ingot/tensor.h"

// Linear layers for inference, fused with what stands around them. Nothing here records a gradient.

namespace ingot {

/// Up to this many f32 rows take a single kernel on a GPU, which reads the weights as they are
/// stored. Beyond it, matrix units make up for the extra launches.
constexpr int64_t max_fused_rows = 8;

/// `[outputs, inputs]` in any type, and an optional bias.
struct LinearWeights {
  Tensor weight;
  Tensor bias = {};
};

struct ProjectOptions {
  Tensor norm_weight = {};  ///< If present, the input first goes through an RMS norm.
  float norm_epsilon = 0;
  bool gated = false;  ///< SwiGLU of two layers: a gate, and what it gates.
  float scale = 1;     ///< Multiplies the result.
  Tensor sum = {};     ///< If present, the result is added to it. It may be overwritten for that.
};

/// The layers' results for `x`, side by side.
Tensor project(const Tensor& x, std::span<const LinearWeights> layers,
               const ProjectOptions& options = {});

/// The same with stacks of matrices, `[experts, outputs, inputs]`: one, or a gate and what it
/// gates. The result has a row for each of the i32 `choices`, and the rows of `x` share those
/// evenly. Each choice reads its own matrix, which suits few rows. There is neither a bias nor a
/// sum.
Tensor project_chosen(const Tensor& x, std::span<const LinearWeights> layers, const Tensor& choices,
                      const ProjectOptions& options = {});
/// Whether `x` has few enough rows, for any number of choices each, and the layers lie as needed.
bool can_project_chosen(const Tensor& x, std::span<const LinearWeights> layers,
                        const Tensor& norm_weight = {});

/// Moves the frozen weights of layers that share their input next to each other, where their types
/// allow. `project` then takes them as one matrix.
void place_together(std::span<const LinearWeights> layers);

}  // namespace ingot
