#pragma once

#include <variant>

#include "models/attention_mixer.h"
#include "models/convolution_mixer.h"
#include "models/dropout_site.h"
#include "models/feed_forward.h"
#include "models/norm.h"

namespace ingot {

/// The residual stream is `base + branch`. The next norm adds them as it reads them.
struct ResidualStream {
  Tensor base;
  Tensor branch = {};

  Tensor sum() const { return branch.defined() ? base + branch : base; }
};

/// One layer: a mixer and a feed-forward part, each after a norm.
class DecoderBlock : public Module {
 public:
  /// `frequencies` are RoPE's, if the model has it.
  DecoderBlock(const ModelConfig& config, const ParameterSource& source, uint32_t layer,
               const Tensor& frequencies);

  /// The options' positions must be present.
  ResidualStream operator()(const ResidualStream& stream, const ForwardOptions& options) const;
  Tensor attention_maps(const Tensor& x, const Tensor& positions) const;

 private:
  using Mixer = std::variant<AttentionMixer, ConvolutionMixer>;

  /// Ends a branch with its last projection.
  ResidualStream leave(const Tensor& sum, const Linear& output, const Tensor& x,
                       const ForwardOptions& options, DropoutSite site) const;

  uint32_t layer_;
  float branch_multiplier_;
  StreamNorm mixer_norm_;
  Mixer mixer_;
  StreamNorm feed_forward_norm_;
  FeedForward feed_forward_;
};

}  // namespace ingot
