#pragma once

#include <functional>
#include <span>

#include "ingot/tensor.h"

// Linear layers for inference, fused with what stands around them. Nothing here records a gradient.

namespace ingot {

/// Up to this many f32 rows take a single kernel on a GPU, which reads the weights as they are
/// stored. Beyond it, matrix units make up for the extra launches.
constexpr int64_t max_fused_rows = 8;

/// Up to how many rows should be f32 for such a weight, in a model that computes in `dtype`. While
/// they cost only the reading of the weights, they may as well be exact.
int64_t max_exact_rows(const Tensor& weight, DType dtype);

/// Where `is_invariant`, the same kernels take any count of rows up to this, and `project` takes
/// more in pieces.
int64_t invariant_rows(const Device& device);

/// `piece` of each run of `count` rows of `[..., width]`, joined again.
Tensor in_pieces(const Tensor& x, int64_t count,
                 const std::function<Tensor(const Tensor& rows, int64_t first)>& piece);

/// `[outputs, inputs]` in any type, and an optional bias.
struct LinearWeights {
  Tensor weight;
  Tensor bias = {};
  Tensor scales = {};  ///< For each row of an fp8 weight.
};

struct ProjectOptions {
  Tensor norm_weight = {};  ///< If present, the input first goes through an RMS norm.
  float norm_epsilon = 0;
  bool gated = false;   ///< SwiGLU of two layers: a gate, and what it gates.
  float scale = 1;      ///< Multiplies the result.
  Tensor sum = {};      ///< If present, the result is added to it. It may be overwritten for that.
  bool clamps = false;  ///< For stacks only: the gate is that of ops/shared/clamped.slang.
};

/// The layers' results for `x`, side by side.
Tensor project(const Tensor& x, std::span<const LinearWeights> layers,
               const ProjectOptions& options = {});

/// The same with stacks of matrices, `[experts, outputs, inputs]`: one, or a gate and what it
/// gates. The result has a row for each of the i32 `choices`, and the rows of `x` share those
/// evenly. Each choice reads its own matrix, which suits few rows. Biases are `[experts, outputs]`,
/// and there is no sum.
Tensor project_chosen(const Tensor& x, std::span<const LinearWeights> layers, const Tensor& choices,
                      const ProjectOptions& options = {});
/// Whether `x` has few enough rows, for any number of choices each, and the layers lie as needed.
bool can_project_chosen(const Tensor& x, std::span<const LinearWeights> layers,
                        const Tensor& norm_weight = {});

/// As `grouped_linear`, with one stack of matrices, or a gate and what it gates.
Tensor project_groups(const Tensor& x, std::span<const LinearWeights> layers, const Tensor& bounds,
                      bool clamps = false);
/// Whether a fused kernel takes them.
bool can_project_groups(const Tensor& x, std::span<const LinearWeights> layers,
                        const Tensor& bounds, bool clamps = false);

/// Moves the frozen weights of layers that share their input next to each other, where their types
/// allow. `project` then takes them as one matrix.
void place_together(std::span<const LinearWeights> layers);

}  // namespace ingot
