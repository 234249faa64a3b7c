#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "ingot/model.h"
#include "ingot/ops.h"
#include "model/blueprint.h"
#include "model/norm.h"
#include "ops/attention/latent.h"

namespace ingot {

/// Which branch of a model is meant.
struct Site {
  uint32_t layer = 0;
  uint32_t branch = 0;  ///< In its layer.
  size_t number = 0;    ///< Among all branches, which is also the number of its state.
};

/// The residual stream is `base + branch`. The next norm adds them as it reads them.
struct ResidualStream {
  Tensor base;
  Tensor branch = {};

  Tensor sum() const { return branch.defined() ? base + branch : base; }
};

/// A part's input, `[batch, time, width]`. Its norm may be left to the projections that read it.
struct LayerInput {
  Tensor x;
  const RmsNorm* pending_norm = nullptr;

  Tensor normalised() const { return pending_norm != nullptr ? (*pending_norm)(x) : x; }
};

/// A part's result. Its last step may be left to the pass, to join it with the residual sum: a
/// projection, or the weighing of a row for each choice of an expert.
struct LayerOutput {
  Tensor x;
  const Linear* pending_projection = nullptr;
  Tensor pending_weights = {};
};

/// The results of several layers for one input.
struct Projected {
  std::vector<Tensor> parts;
  Tensor joined = {};  ///< All side by side, where they were computed so.
};

/// What attention does to its heads before it compares them.
struct HeadWeights {
  std::optional<RmsNorm> query_norm;
  std::optional<RmsNorm> key_norm;
  Tensor frequencies;
  Tensor long_frequencies = {};
  Tensor sinks = {};
  Tensor query_gains = {};                    ///< For each position, where queries grow.
  std::vector<Tensor> axis_frequencies = {};  ///< For each axis, with 0 for those of the others.

  const Tensor& frequencies_for(const RopeSpec& rope, int64_t context) const {
    return long_frequencies.defined() && context > rope.short_context ? long_frequencies
                                                                      : frequencies;
  }
};

/// What reaches a layer beside the residual stream.
struct Handover {
  Tensor layer_embeddings;  ///< `[batch, time, layers * width]`
  /// Where there is no cache: the keys and values of each site that lends them.
  std::map<size_t, std::array<Tensor, 2>> heads = {};
  TokenTraits traits = {};
  Tensor memory =
      {};  ///< `[batch, time, width]`, for cross-attention, which leaves its heads above.
};

/// A causal convolution, each channel on its own.
struct Taps {
  Tensor weight;  ///< `[width, 1, taps]`
  Tensor bias = {};

  /// What a sequence has to remember for it.
  int64_t state_floats() const { return weight.size(0) * (weight.size(2) - 1); }
};

/// One pass of rows through a model. Only a pass knows whether it trains or generates: the composed
/// one takes ops that have gradients, and the fused one kernels that keep each sequence's state.
class Pass {
 public:
  virtual ~Pass() = default;

  /// Starts a branch. Returns the stream's sum, and the part's input.
  virtual std::pair<Tensor, LayerInput> enter(const StreamNorm& norm,
                                              const ResidualStream& stream) = 0;
  /// Ends it: `sum` plus `scale` times the part's result.
  virtual ResidualStream leave(const Tensor& sum, const LayerOutput& output, float scale,
                               Site site) = 0;

  virtual Projected project(const LayerInput& input, std::span<const Linear> layers) = 0;
  Tensor project(const LayerInput& input, const Linear& layer) {
    return project(input, std::span(&layer, 1)).parts.front();
  }
  /// The activation of the first layer's result, times that of the second if there are two. A
  /// packed layer has both.
  virtual Tensor activate(const LayerInput& input, std::span<const Linear> layers,
                          const DenseSpec& spec) = 0;
  /// That, and then `down`.
  virtual LayerOutput feed_forward(const LayerInput& input, std::span<const Linear> layers,
                                   const Linear& down, const DenseSpec& spec) {
    const Tensor active = activate(input, layers, spec);
    return {spec.is_squared ? active * active : active, &down};
  }

  /// Of queries, keys and values, or of one projection that has all three. The heads are joined.
  virtual Tensor attend(const Projected& projected, const AttentionSpec& spec,
                        const HeadWeights& weights, Site site) = 0;
  /// As `latent_attention`.
  virtual Tensor attend(const LatentHeads& heads, float scale, Site site) = 0;
  /// Of the rows, for `rope`.
  virtual Tensor positions() const = 0;
  /// As `gated_convolution`.
  virtual Tensor convolve(const Tensor& projected, const Taps& taps, Site site) = 0;
  /// As `recurrence`, once `raw.mixed` has been through the taps and SiLU.
  virtual Tensor recur(RawRecurrence raw, const Taps& taps, Site site) = 0;
  /// As the op of that name, in the shape of the input once it is finished.
  virtual LayerOutput mix_experts(const LayerInput& input, const Choices& choices,
                                  const ExpertWeights& weights) = 0;

  /// For a result that does not go straight to `leave`.
  Tensor finish(const LayerOutput& output) {
    if (output.pending_projection != nullptr)
      return project({output.x}, *output.pending_projection);
    if (!output.pending_weights.defined()) return output.x;
    return reshape(collect_rows(output.x, output.pending_weights), {1, -1, output.x.size(1)});
  }

  /// Whether it is a step of generation, which processes that divide a model all capture alike.
  virtual bool is_step() const { return false; }

  /// Whether the pass computes a loss to train on, which a part may then add a term to.
  virtual bool takes_losses() const { return false; }
  virtual void add_loss(const Tensor& /*term*/) {}

  Handover handover;
};

}  // namespace ingot
