#pragma once

#include <optional>
#include <vector>

#include "model/part.h"

namespace ingot {

/// A blueprint with its parameters: what stands behind a Model.
class Decoder : public Module {
 public:
  Decoder(const Blueprint& blueprint, const ParameterSource& source);

  Tensor embed(const Tensor& ids, const Tensor& positions, DType dtype) const;
  ResidualStream run_layer(size_t layer, ResidualStream stream, Pass& pass) const;
  Tensor finish(const ResidualStream& stream) const;
  /// What the output weight multiplies, for what `finish` gave.
  Tensor for_output(const Tensor& hidden_states) const;
  const Tensor& output_weight() const { return output_weight_; }

  /// As `LayerPart::attention_maps`, for the stream before a layer.
  Tensor attention_maps(size_t layer, const Tensor& x, const Tensor& positions) const;

  size_t layer_count() const { return layers_.size(); }
  /// What each branch remembers, by the numbers of their sites.
  const std::vector<StateSpec>& states() const { return states_; }
  /// What was asked of the source, in the order of the parameters.
  const std::vector<ParameterInfo>& declarations() const { return declarations_; }

 private:
  struct BuiltBranch {
    StreamNorm before;
    std::shared_ptr<const LayerPart> part;
    std::optional<StreamNorm> after;
    float scale;
    Site site;
  };

  BuiltBranch add_branch(const Branch& branch, const PartContext& context);

  float input_scale_;
  float logit_divisor_;
  std::optional<Embedding> tokens_;
  std::optional<Embedding> positions_;
  std::vector<std::vector<BuiltBranch>> layers_;
  std::optional<StreamNorm> last_;
  Tensor output_weight_;
  std::vector<StateSpec> states_;
  std::vector<ParameterInfo> declarations_;
};

}  // namespace ingot
