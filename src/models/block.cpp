#include "models/block.h"

#include "core/error.h"
#include "models/dropout_site.h"

namespace ingot {

DecoderBlock::DecoderBlock(const ModelConfig& config, const ParameterSource& source, uint32_t layer,
                           const Tensor& frequencies)
    : layer_(layer),
      branch_multiplier_(config.multipliers.residual),
      mixer_norm_(add(StreamNorm(config, source / "attention_norm"))),
      mixer_(config.kind_of(layer) == LayerKind::convolution
                 ? Mixer(add(ConvolutionMixer(config, source)))
                 : Mixer(add(AttentionMixer(config, source, layer, frequencies)))),
      feed_forward_norm_(add(StreamNorm(config, source / "feed_forward_norm"))),
      feed_forward_(add(FeedForward(config, source))) {}

ResidualStream DecoderBlock::operator()(const ResidualStream& stream,
                                        const ForwardOptions& options) const {
  const auto as_branch = [&](const Tensor& result, DropoutSite site) {
    const Tensor dropped = dropout(result, options.dropout, key_for(options, layer_, site));
    return branch_multiplier_ == 1 ? dropped : dropped * branch_multiplier_;
  };
  const NormalisedSum first = mixer_norm_(stream.base, stream.branch);
  const Tensor mixed =
      std::visit([&](const auto& mixer) { return mixer(first.normalised, options); }, mixer_);
  const NormalisedSum second =
      feed_forward_norm_(first.sum, as_branch(mixed, DropoutSite::mixer_output));
  return {second.sum,
          as_branch(feed_forward_(second.normalised), DropoutSite::feed_forward_output)};
}

Tensor DecoderBlock::attention_maps(const Tensor& x, const Tensor& positions) const {
  const auto* mixer = std::get_if<AttentionMixer>(&mixer_);
  if (mixer == nullptr) fail("layer {} is a convolution, and has no attention", layer_);
  return mixer->maps(mixer_norm_(x).normalised, positions);
}

}  // namespace ingot
