#include "model/stack.h"

namespace ingot {

BuiltBranch::BuiltBranch(const Branch& branch, const PartContext& context)
    : scale_(branch.scale), site_(context.site) {
  const auto add_norm = [&](const std::optional<NormSpec>& spec) {
    return spec ? std::optional(add(StreamNorm(*spec, context.source, context.width)))
                : std::nullopt;
  };
  before_ = add_norm(branch.before);
  // The norm shows where the source puts this layer.
  if (before_) context.constants.move_to(named_parameters().back().tensor.device());
  part_ = summed(
      std::visit([&](const auto& spec) { return make_part(spec, context); }, branch.part), context);
  for (const NamedTensor& parameter : part_->named_parameters()) add(parameter);
  after_ = add_norm(branch.after);
  on_sum_ = add_norm(branch.on_sum);
  if (branch.scales_stream) stream_scale_ = add(context.untrained("stream.scale", 1, {1}));
}

ResidualStream BuiltBranch::operator()(ResidualStream stream, Pass& pass) const {
  if (!before_) stream = {stream.sum()};
  const auto [sum, input] =
      before_ ? pass.enter(*before_, stream) : std::pair(stream.base, LayerInput{stream.base});
  LayerOutput output = (*part_)(input, pass);
  if (after_) output = {(*after_)(pass.finish(output)).normalised};
  stream = pass.leave(sum, output, scale_, site_);
  if (on_sum_) return {(*on_sum_)(stream.base, stream.branch).normalised};
  if (stream_scale_.defined()) return {cast(stream.sum() * stream_scale_, sum.dtype())};
  return stream;
}

Tensor BuiltBranch::attention_maps(const Tensor& x, ComposedPass& pass) const {
  return part_->attention_maps(before_ ? (*before_)(x).normalised : x, pass);
}

Stack::Stack(std::span<const Layer> layers, int64_t width, const ParameterSource& source,
             const Device& device) {
  Constants constants(device);
  for (const Layer& layer : layers) {
    const auto index = static_cast<uint32_t>(layers_.size());
    std::vector<BuiltBranch>& built = layers_.emplace_back();
    for (const Branch& branch : layer) {
      built.push_back(add(
          BuiltBranch(branch, {.source = source / "blocks" / std::to_string(index),
                               .site = {index, static_cast<uint32_t>(built.size()), states_.size()},
                               .width = width,
                               .layer_count = std::ssize(layers),
                               .constants = constants})));
      states_.push_back(built.back().state());
    }
  }
}

ResidualStream Stack::run_layer(size_t layer, ResidualStream stream, Pass& pass) const {
  for (const BuiltBranch& branch : layers_[layer]) stream = branch(std::move(stream), pass);
  return stream;
}

ResidualStream Stack::operator()(const Tensor& x, Pass& pass) const {
  ResidualStream stream{x};
  for (size_t layer = 0; layer < layers_.size(); ++layer)
    stream = run_layer(layer, std::move(stream), pass);
  return stream;
}

}  // namespace ingot
