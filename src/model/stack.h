#pragma once

#include <optional>
#include <span>
#include <vector>

#include "model/part.h"

namespace ingot {

/// A branch with its parameters.
class BuiltBranch : public Module {
 public:
  BuiltBranch(const Branch& branch, const PartContext& context);

  ResidualStream operator()(ResidualStream stream, Pass& pass) const;
  StateSpec state() const { return part_->state(); }
  /// As `LayerPart::attention_maps`, for the stream before it.
  Tensor attention_maps(const Tensor& x, ComposedPass& pass) const;

 private:
  std::optional<StreamNorm> before_;
  std::shared_ptr<const LayerPart> part_;
  std::optional<StreamNorm> after_;
  std::optional<StreamNorm> on_sum_;
  Tensor stream_scale_;
  float scale_;
  Site site_;
};

/// The layers of a tower, which has an input and a head of its own.
class Stack : public Module {
 public:
  Stack(std::span<const Layer> layers, int64_t width, const ParameterSource& source,
        const Device& device);

  size_t layer_count() const { return layers_.size(); }
  ResidualStream run_layer(size_t layer, ResidualStream stream, Pass& pass) const;
  /// Through all of them.
  ResidualStream operator()(const Tensor& x, Pass& pass) const;
  /// By the numbers of the branches' sites.
  const std::vector<StateSpec>& states() const { return states_; }

 private:
  std::vector<std::vector<BuiltBranch>> layers_;
  std::vector<StateSpec> states_;
};

}  // namespace ingot
