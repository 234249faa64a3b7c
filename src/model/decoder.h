#pragma once

#include <optional>
#include <set>
#include <vector>

#include "core/view.h"
#include "model/stack.h"

namespace ingot {

/// A blueprint with its parameters: what stands behind a Model.
class Decoder : public Module {
 public:
  Decoder(const Blueprint& blueprint, const ParameterSource& source);

  Tensor embed(const Tensor& ids, const Tensor& positions, DType dtype,
               const TokenTraits& traits = {}) const;
  /// The same, and it gives the pass the layers' own embeddings, if they have any.
  Tensor start(const Tensor& ids, DType dtype, Pass& pass) const;
  ResidualStream run_layer(size_t layer, ResidualStream stream, Pass& pass) const {
    return run_branches(layer, {0, branch_count(layer)}, std::move(stream), pass);
  }
  ResidualStream run_branches(size_t layer, Range branches, ResidualStream stream,
                              Pass& pass) const;
  int64_t branch_count(size_t layer) const { return std::ssize(layers_[layer]); }
  Tensor finish(const ResidualStream& stream) const;
  /// Of texts, from what `finish` gave for each, pooled.
  Tensor scores(const Tensor& pooled) const;
  /// What the output weight multiplies, for what `finish` gave.
  Tensor for_output(const Tensor& hidden_states) const;
  const Tensor& output_weight() const { return output_weight_; }
  const LowRank& output_change() const { return output_change_; }
  float logit_cap() const { return logit_cap_; }

  /// Whether later layers attend to this one's keys and values.
  bool lends_heads(size_t layer) const { return lending_layers_.contains(layer); }
  /// Whether any layer gets a `Handover`, whose rows must then stay those of the stream.
  bool hands_over() const { return layer_embeddings_ || !lending_layers_.empty(); }

  /// Whether any layer reads a pass's axes, or lets a picture's rows see each other.
  bool has_axes() const { return has_axes_; }
  bool sees_pictures() const { return sees_pictures_; }

  bool has_multi_token_head() const { return multi_token_.has_value(); }
  /// Its states, as `finish` gives them, from those of `finish` and each row's next token.
  Tensor look_ahead(const Tensor& hidden_states, const Tensor& next_ids, const Tensor& positions,
                    Pass& pass) const;

  /// As `LayerPart::attention_maps`, for the stream before a layer.
  Tensor attention_maps(size_t layer, const Tensor& x, ComposedPass& pass) const;

  size_t layer_count() const { return layers_.size() - (multi_token_ ? 1 : 0); }
  /// What each branch remembers, by the numbers of their sites.
  const std::vector<StateSpec>& states() const { return states_; }
  /// Those that the source put parameters on, with that of the embeddings first.
  const std::vector<Device>& devices() const { return devices_; }
  bool is_spread() const { return devices_.size() > 1; }
  /// Null unless processes divide its layers.
  const std::shared_ptr<Peers>& peers() const { return peers_; }
  /// Null unless its weights are sharded, or anything is streamed.
  const std::shared_ptr<WeightStore>& store() const { return store_; }
  /// Throws if its parameters are only places for the weights. `what` needs those.
  void require_whole(std::string_view what) const;
  /// Its experts may be on another.
  const Device& device_of(size_t layer) const { return layer_devices_[layer]; }
  /// For each of the states.
  const std::vector<Device>& state_devices() const { return state_devices_; }
  /// What was asked of the source, in the order of the parameters.
  const std::vector<ParameterInfo>& declarations() const { return declarations_; }

 private:
  /// Each layer's is the sum of a row of a table, and of a projection of the token's embedding.
  struct LayerEmbeddings {
    Embedding table;
    Linear projection;
    RmsNorm norm;
  };

  struct ScoreHead {
    Linear hidden;
    std::optional<StreamNorm> norm;
    Linear output;
  };

  /// Its layer follows the others.
  struct MultiTokenHead {
    StreamNorm embedding_norm;
    StreamNorm state_norm;
    Linear projection;
    StreamNorm last;
  };

  void check_spread() const;

  std::shared_ptr<Peers> peers_;
  std::shared_ptr<WeightStore> store_;
  float input_scale_;
  float logit_divisor_;
  float logit_cap_;
  std::optional<Embedding> tokens_;
  std::optional<Embedding> positions_;
  int64_t position_offset_;
  std::optional<Embedding> types_;
  std::optional<StreamNorm> input_norm_;
  std::optional<LayerEmbeddings> layer_embeddings_;
  std::set<size_t> lending_layers_;
  bool has_axes_ = false;
  bool sees_pictures_ = false;
  std::vector<std::vector<BuiltBranch>> layers_;
  std::optional<StreamNorm> last_;
  Tensor output_weight_;
  LowRank output_change_;
  std::optional<MultiTokenHead> multi_token_;
  std::optional<ScoreHead> scores_;
  std::vector<StateSpec> states_;
  std::vector<Device> devices_;
  std::vector<Device> layer_devices_;
  std::vector<Device> state_devices_;
  std::vector<ParameterInfo> declarations_;
};

}  // namespace ingot
