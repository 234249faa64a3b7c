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

  bool has_multi_token_head() const { return multi_token_.has_value(); }
  /// Its states, as `finish` gives them, from those of `finish` and each row's next token.
  Tensor look_ahead(const Tensor& hidden_states, const Tensor& next_ids, const Tensor& positions,
                    Pass& pass) const;

  /// As `LayerPart::attention_maps`, for the stream before a layer.
  Tensor attention_maps(size_t layer, const Tensor& x, const Tensor& positions) const;

  size_t layer_count() const { return layers_.size() - (multi_token_ ? 1 : 0); }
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

  /// Its layer follows the others.
  struct MultiTokenHead {
    StreamNorm embedding_norm;
    StreamNorm state_norm;
    Linear projection;
    StreamNorm last;
  };

  BuiltBranch add_branch(const Branch& branch, const PartContext& context);

  float input_scale_;
  float logit_divisor_;
  std::optional<Embedding> tokens_;
  std::optional<Embedding> positions_;
  std::vector<std::vector<BuiltBranch>> layers_;
  std::optional<StreamNorm> last_;
  Tensor output_weight_;
  std::optional<MultiTokenHead> multi_token_;
  std::vector<StateSpec> states_;
  std::vector<ParameterInfo> declarations_;
};

}  // namespace ingot
