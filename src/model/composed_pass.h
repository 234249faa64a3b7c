#pragma once

#include <memory>

#include "ingot/attention.h"
#include "ingot/model.h"
#include "model/pass.h"

namespace ingot {

/// The terms that parts add to a loss. Their gradients enter the tape at each one's own branch, so
/// that a layer which is recomputed finds them again.
class ExtraLosses {
 public:
  /// Returns `x`, whose gradient now also sets off that of `term`.
  Tensor tie(const Tensor& x, const Tensor& term);
  /// The loss with the terms so far. Those that come later are repeats, and do not count.
  Tensor added_to(const Tensor& loss);

 private:
  Tensor total_;
  std::shared_ptr<Tensor> gradient_ = std::make_shared<Tensor>();
};

/// A pass over whole sequences, in ops that have gradients.
class ComposedPass : public Pass {
 public:
  /// The options' positions must be present. `losses` may be null.
  explicit ComposedPass(ForwardOptions options, std::shared_ptr<ExtraLosses> losses = {})
      : options_(std::move(options)), losses_(std::move(losses)) {
    handover.traits = options_.traits;
  }

  std::pair<Tensor, LayerInput> enter(const StreamNorm& norm,
                                      const ResidualStream& stream) override;
  ResidualStream leave(const Tensor& sum, const LayerOutput& output, float scale,
                       Site site) override;
  Projected project(const LayerInput& input, std::span<const Linear> layers) override;
  Tensor activate(const LayerInput& input, std::span<const Linear> layers,
                  const DenseSpec& spec) override;
  LayerOutput feed_forward(const LayerInput& input, std::span<const Linear> layers,
                           const Linear& down, const DenseSpec& spec) override;
  Tensor attend(const Projected& projected, const AttentionSpec& spec, const HeadWeights& weights,
                Site site) override;
  Tensor attend(const LatentHeads& heads, float scale, Site site) override;
  Tensor positions() const override { return options_.positions; }
  Tensor convolve(const Tensor& projected, const Taps& taps, Site site) override;
  Tensor recur(RawRecurrence raw, const Taps& taps, Site site) override;
  LayerOutput mix_experts(const LayerInput& input, const Choices& choices,
                          const ExpertWeights& weights) override;
  bool takes_losses() const override { return losses_ != nullptr; }
  void add_loss(const Tensor& term) override { terms_.push_back(term); }

  /// Normalised and rotated, where the model does that. Without keys of its own, and without a
  /// lender's, it has only queries.
  AttentionHeads heads_of(const Projected& projected, const AttentionSpec& spec,
                          const HeadWeights& weights) const;

 private:
  bool takes_fp8(const Linear& layer) const;
  /// The result of each layer.
  std::vector<Tensor> apply(std::span<const Linear> layers, const Tensor& x) const;
  AttentionOptions options_for(int64_t window, float scale, Site site) const;

  ForwardOptions options_;
  std::shared_ptr<ExtraLosses> losses_;
  std::vector<Tensor> terms_;  // Of the branch under way.
};

/// `attention_with_sinks`, with heads padded to a size that the device's matrix units take.
Tensor attention_of_any_size(const AttentionHeads& heads, const Tensor& sinks,
                             const AttentionOptions& options);

/// The activation of each row's first half, times its second.
Tensor gate_halves(const Tensor& x, Activation activation);

/// f32 `[batch, heads, query, key]`: the weights that flash attention never stores.
Tensor attention_maps_of(const AttentionHeads& heads, float scale, int64_t window = 0,
                         const Tensor& sinks = {});

/// The first or the second half of each head of `[batch, time, heads * 2 * head size]`, joined.
Tensor half_of_each_head(const Tensor& x, int64_t head_size, int64_t which);

}  // namespace ingot
