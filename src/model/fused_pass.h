#pragma once

#include "model/pass.h"
#include "ops/cache/cache.h"
#include "ops/project/project.h"

namespace ingot {

class AdapterBank;

/// The ragged rows of a step of generation, and the state that they add to. Its ids are `[1,
/// rows]`.
struct CachePass {
  /// For each branch. Only the slots of tokens have tables.
  std::span<const PagedCache> states;
  CacheElement element;
  CachePlaces places;
  DType dtype = DType::f32;  ///< Of the activations, in place of the model's.
  /// If present, the i32 `[1, count]` numbers of the only rows whose results are wanted. The others
  /// go no further than the last branch that has state.
  Tensor kept_rows = {};
  /// Unless null, each row has one of these adapters or none, as `adapter_tiles` gave them. All
  /// rows are then kept.
  const AdapterBank* adapters = nullptr;
  Tensor adapter_tiles = {};
  /// The runs that have the rows of a picture, in a pass whose traits have a reach.
  std::span<const LongRun> picture_runs = {};
};

/// A pass with no gradient, whose projections take the norm before them and the residual after them
/// into their own launch.
class FusedPass final : public Pass {
 public:
  explicit FusedPass(const CachePass& cache) : cache_(cache) {}

  std::pair<Tensor, LayerInput> enter(const StreamNorm& norm,
                                      const ResidualStream& stream) override;
  ResidualStream leave(const Tensor& sum, const LayerOutput& output, float scale,
                       Site site) override;
  Projected project(const LayerInput& input, std::span<const Linear> layers) override;
  Tensor activate(const LayerInput& input, std::span<const Linear> layers,
                  const DenseSpec& spec) override;
  Tensor attend(const Projected& projected, const AttentionSpec& spec, const HeadWeights& weights,
                Site site) override;
  Tensor attend(const LatentHeads& heads, float scale, Site site) override;
  Tensor positions() const override;
  Tensor convolve(const Tensor& projected, const Taps& taps, Site site) override;
  Tensor recur(RawRecurrence raw, const Taps& taps, Site site) override;
  LayerOutput mix_experts(const LayerInput& input, const Choices& choices,
                          const ExpertWeights& weights) override;
  bool is_step() const override { return true; }

 private:
  /// The op `project`, for layers that may have adapters.
  Tensor project_layers(const LayerInput& input, std::span<const Linear> layers,
                        const ProjectOptions& options = {}) const;
  /// Writes over the results of the runs that have pictures, whose rows see each other.
  void attend_in_pictures(const Tensor& queries, const PagedCache& state,
                          const CachedAttention& settings, const Tensor& results) const;
  ResidualStream add_branch(const Tensor& sum, const LayerOutput& output, float scale);

  const CachePass& cache_;
};

std::vector<LinearWeights> weights_of(std::span<const Linear> layers);

}  // namespace ingot
