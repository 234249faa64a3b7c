#include "models/block.h"

#include "core/error.h"

namespace ingot {
namespace {

/// The stream's sum, and the input of the branch that starts there.
std::pair<Tensor, LayerInput> enter(const StreamNorm& norm, const ResidualStream& stream,
                                    const ForwardOptions& options) {
  if (options.cache != nullptr && norm.as_rms() != nullptr) {
    const Tensor sum = stream.sum();
    return {sum, {sum, norm.as_rms()}};
  }
  const auto [sum, normalised] = norm(stream.base, stream.branch);
  return {sum, {normalised}};
}

}  // namespace

DecoderBlock::DecoderBlock(const ModelConfig& config, const ParameterSource& source, uint32_t layer,
                           const Tensor& frequencies)
    : layer_(layer),
      branch_multiplier_(config.multipliers.residual),
      mixer_norm_(add(StreamNorm(config, source / "attention_norm"))),
      mixer_(config.kind_of(layer) == LayerKind::convolution
                 ? Mixer(add(ConvolutionMixer(config, source, layer)))
                 : Mixer(add(AttentionMixer(config, source, layer, frequencies)))),
      feed_forward_norm_(add(StreamNorm(config, source / "feed_forward_norm"))),
      feed_forward_(add(FeedForward(config, source))) {}

ResidualStream DecoderBlock::operator()(const ResidualStream& stream,
                                        const ForwardOptions& options) const {
  const auto mix = [&](const auto& mixer) {
    const auto [sum, input] = enter(mixer_norm_, stream, options);
    return leave(sum, mixer.output(), mixer(input, options), options, DropoutSite::mixer_output);
  };
  const auto [sum, input] = enter(feed_forward_norm_, std::visit(mix, mixer_), options);
  return leave(sum, feed_forward_.output(), feed_forward_(input, options), options,
               DropoutSite::feed_forward_output);
}

ResidualStream DecoderBlock::leave(const Tensor& sum, const Linear& output, const Tensor& x,
                                   const ForwardOptions& options, DropoutSite site) const {
  if (options.cache != nullptr) {
    return {project({x}, {&output, 1}, {.scale = branch_multiplier_, .sum = sum})};
  }
  const Tensor dropped = dropout(output(x), options.dropout, key_for(options, layer_, site));
  return {sum, branch_multiplier_ == 1 ? dropped : dropped * branch_multiplier_};
}

Tensor DecoderBlock::attention_maps(const Tensor& x, const Tensor& positions) const {
  const auto* mixer = std::get_if<AttentionMixer>(&mixer_);
  if (mixer == nullptr) fail("layer {} is a convolution, and has no attention", layer_);
  return mixer->maps(mixer_norm_(x).normalised, positions);
}

}  // namespace ingot
