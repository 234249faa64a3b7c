#include "model/composed_pass.h"

#include "ingot/attention.h"
#include "ingot/autograd.h"
#include "ingot/gated.h"
#include "ops/convolution/convolution.h"

namespace ingot {
namespace {

/// Each place where dropout is applied draws from a stream of its own: the embeddings from 0, and
/// then each layer's scores, and the result of each of its two branches.
RandomKey key_for(const ForwardOptions& options, uint32_t layer, uint32_t place) {
  return options.key.with_stream(3 * layer + 1 + place);
}

Tensor join_heads(const Tensor& heads) {
  return reshape(heads, {heads.size(0), heads.size(1), -1});
}

Tensor rotated(const Tensor& heads, const Tensor& positions, const Tensor& frequencies,
               float amplitude) {
  if (!frequencies.defined()) return heads;
  const int64_t width = 2 * frequencies.size(0);
  if (width == heads.size(3)) return rope(heads, positions, frequencies, amplitude);
  return concatenate({rope(slice(heads, 3, 0, width), positions, frequencies, amplitude),
                      slice(heads, 3, width, heads.size(3))},
                     3);
}

}  // namespace

Tensor half_of_each_head(const Tensor& x, int64_t head_size, int64_t which) {
  const Tensor heads = reshape(x, {x.size(0), x.size(1), -1, 2 * head_size});
  return join_heads(slice(heads, 3, which * head_size, (which + 1) * head_size));
}

Tensor ExtraLosses::tie(const Tensor& x, const Tensor& term) {
  if (!gradient_->defined()) total_ = total_.defined() ? total_ + term.detach() : term.detach();
  Tensor tied = x.detach();
  record(tied, {x, term},
         [gradient = gradient_](const Tensor& dy) { return Gradients{dy, *gradient}; });
  return tied;
}

Tensor ExtraLosses::added_to(const Tensor& loss) {
  if (!total_.defined()) return loss;
  Tensor whole = loss.detach() + total_;
  record(whole, {loss},
         [gradient = gradient_](const Tensor& dy) { return Gradients{*gradient = dy}; });
  return whole;
}

std::pair<Tensor, LayerInput> ComposedPass::enter(const StreamNorm& norm,
                                                  const ResidualStream& stream) {
  const auto [sum, normalised] = norm(stream.base, stream.branch);
  return {sum, {normalised}};
}

ResidualStream ComposedPass::leave(const Tensor& sum, const LayerOutput& output, float scale,
                                   Site site) {
  Tensor y =
      output.pending_projection != nullptr ? (*output.pending_projection)(output.x) : output.x;
  y = dropout(y, options_.dropout, key_for(options_, site.layer, 1 + site.branch));
  for (const Tensor& term : terms_) y = losses_->tie(y, term);
  terms_.clear();
  return {sum, scale == 1 ? y : y * scale};
}

Projected ComposedPass::project(const LayerInput& input, std::span<const Linear> layers) {
  Projected projected;
  for (const Linear& layer : layers) projected.parts.push_back(layer(input.x));
  return projected;
}

Tensor ComposedPass::activate(const LayerInput& input, std::span<const Linear> layers,
                              Activation activation) {
  if (layers.size() == 1) return layers[0](input.x, activation);
  const Tensor up = layers[1](input.x);
  return activation == Activation::silu ? swiglu(layers[0](input.x), up)
                                        : layers[0](input.x, activation) * up;
}

ComposedPass::Heads ComposedPass::heads_of(const Projected& projected, const AttentionSpec& spec,
                                           const HeadWeights& weights) const {
  const auto part = [&](int64_t which) {
    if (!spec.is_packed) return projected.parts[which];
    const int64_t width = spec.head_count * spec.head_size;
    return slice(projected.parts[0], 2, which * width, (which + 1) * width);
  };
  const auto split = [&](const Tensor& rows) {
    return reshape(rows, {rows.size(0), rows.size(1), -1, spec.head_size});
  };
  const auto prepared = [&](const Tensor& rows, const std::optional<RmsNorm>& norm) {
    return rotated(split(norm ? (*norm)(rows) : rows), options_.positions, weights.frequencies,
                   spec.rope.amplitude);
  };
  const Tensor queries = spec.has_gates ? half_of_each_head(part(0), spec.head_size, 0) : part(0);
  return {prepared(queries, weights.query_norm), prepared(part(1), weights.key_norm),
          split(part(2))};
}

Tensor ComposedPass::attend(const Projected& projected, const AttentionSpec& spec,
                            const HeadWeights& weights, Site site) {
  const AttentionOptions settings{.causal = true,
                                  .window = spec.window,
                                  .example_positions = options_.example_positions,
                                  .scale = spec.scale,
                                  .dropout = options_.dropout,
                                  .key = key_for(options_, site.layer, 0)};
  if (spec.is_packed) {
    const Tensor& all = projected.parts[0];
    return join_heads(packed_attention(
        reshape(all, {all.size(0), all.size(1), 3, -1, spec.head_size}), settings));
  }
  const auto [query, key, value] = heads_of(projected, spec, weights);
  return join_heads(attention(query, key, value, settings));
}

Tensor ComposedPass::convolve(const Tensor& projected, const Taps& taps, Site) {
  return gated_convolution(projected, taps.weight, taps.bias, options_.example_positions);
}

Tensor ComposedPass::recur(RawRecurrence raw, const Taps& taps, Site) {
  raw.mixed =
      silu(causal_convolution(raw.mixed, taps.weight, taps.bias, options_.example_positions));
  return recurrence(raw, options_.example_positions);
}

LayerOutput ComposedPass::mix_experts(const LayerInput& input, const Choices& choices,
                                      const ExpertWeights& weights) {
  const Tensor rows = reshape(input.x, {-1, input.x.size(2)});
  return {reshape(ingot::mix_experts(rows, choices, weights), input.x.shape())};
}

}  // namespace ingot
