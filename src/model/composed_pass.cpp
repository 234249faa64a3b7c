#include "model/composed_pass.h"

#include <algorithm>
#include <bit>

#include "core/view.h"
#include "ingot/autograd.h"
#include "ingot/gated.h"
#include "ingot/math.h"
#include "ops/attention/sinks.h"
#include "ops/convolution/convolution.h"
#include "ops/fp8/products.h"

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

/// `turn` takes the start of each head.
Tensor turned(const Tensor& heads, int64_t width,
              const std::function<Tensor(const Tensor&)>& turn) {
  if (width == heads.size(3)) return turn(heads);
  const std::vector<Tensor> parts = split(heads, {width, heads.size(3) - width}, 3);
  return concatenate({turn(parts[0]), parts[1]}, 3);
}

Tensor rotated(const Tensor& heads, const ForwardOptions& options, const RopeSpec& spec,
               const HeadWeights& weights) {
  const Tensor& frequencies = weights.frequencies_for(spec, heads.size(1));
  if (!frequencies.defined()) return heads;
  const Tensor& axes = options.traits.axes;
  return turned(heads, 2 * frequencies.size(0), [&](Tensor x) {
    if (!axes.defined() || spec.axes.empty())
      return rope(x, options.positions, frequencies, spec.amplitude);
    for (int64_t axis = 0; const Tensor& own : weights.axis_frequencies) {
      x = rope(x, Tensor(axes.view().select(0, axis)), own, axis == 0 ? spec.amplitude : 1);
      ++axis;
    }
    return x;
  });
}

/// u8 `[query, key]`: 0 for the keys that lie before a query's window. The first `sink_count` are
/// always seen.
Tensor window_mask(const Device& device, int64_t time, int64_t window, int64_t sink_count) {
  std::vector<std::byte> mask;
  for (int64_t query = 0; query < time; ++query) {
    for (int64_t key = -sink_count; key < time; ++key)
      mask.push_back(std::byte{key < 0 || query - key < window});
  }
  return Tensor::from_bytes(device, {time, sink_count + time}, DType::u8, mask);
}

}  // namespace

Tensor attention_of_any_size(const AttentionHeads& heads, const Tensor& sinks,
                             const AttentionOptions& options) {
  const auto& [query, key, value] = heads;
  const int64_t size = query.size(3);
  const auto wanted = static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(size, 64)));
  if (wanted == size || wanted > 256 || size_of(query.dtype()) != 2 ||
      query.device().info().is_host)
    return attention_with_sinks(query, key, value, sinks, options);
  const auto padded = [&](const Tensor& x) {
    Shape shape = x.shape();
    shape[3] = wanted - size;
    return concatenate({x, broadcast_to(zeros(x.device(), {shape[3]}, x.dtype()), shape)}, 3);
  };
  return slice(attention_with_sinks(padded(query), padded(key), padded(value), sinks, options), 3,
               0, size);
}

Tensor gate_halves(const Tensor& x, Activation activation) {
  const int64_t width = x.size(-1) / 2;
  const std::vector<Tensor> halves = split(x, {width, width}, -1);
  return activation == Activation::silu ? swiglu(halves[0], halves[1])
                                        : activate(activation, halves[0]) * halves[1];
}

Tensor attention_maps_of(const AttentionHeads& heads, float scale, int64_t window,
                         const Tensor& sinks) {
  const auto by_head = [](const Tensor& part) { return transpose(cast(part, DType::f32), 1, 2); };
  const int64_t batch = heads.key.size(0);
  const int64_t time = heads.key.size(1);
  const Tensor sharing =
      reshape(by_head(heads.query), {batch, heads.key.size(2), -1, heads.key.size(3)});
  Tensor scores = reshape(matmul(sharing, transpose(by_head(heads.key))), {batch, -1, time, time});
  const int64_t sink_count = sinks.defined() ? 1 : 0;
  if (sinks.defined()) {
    const Shape column{batch, sinks.size(0), time, 1};
    scores = concatenate({broadcast_to(reshape(sinks / scale, {-1, 1, 1}), column), scores}, 3);
  }
  const Tensor mask =
      window > 0 ? window_mask(scores.device(), time, window, sink_count) : Tensor();
  return slice(softmax(scores, {.scale = scale, .mask = mask, .causal = true}), 3, sink_count,
               sink_count + time);
}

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
  Tensor y = output.pending_projection != nullptr
                 ? apply({output.pending_projection, 1}, output.x)[0]
                 : output.x;
  y = dropout(y, options_.dropout, key_for(options_, site.layer, 1 + site.branch));
  for (const Tensor& term : terms_) y = losses_->tie(y, term);
  terms_.clear();
  return {sum, scale == 1 ? y : y * scale};
}

bool ComposedPass::takes_fp8(const Linear& layer) const {
  return options_.fp8_products && layer.role() == ParameterRole::matrix &&
         suits_fp8_products(layer.weight());
}

std::vector<Tensor> ComposedPass::apply(std::span<const Linear> layers, const Tensor& x) const {
  const bool is_shared = layers.size() > 1 && needs_gradient(x);
  const bool for_weights = std::ranges::any_of(layers, needs_gradient, &Linear::weight);
  Narrowed narrowed;
  std::vector<Tensor> results;
  for (const Linear& layer : layers) {
    const bool in_fp8 = takes_fp8(layer);
    if (in_fp8 && !narrowed.rows.present()) narrowed = narrow_input(x, for_weights);
    if (!in_fp8 && !(is_shared && needs_gradient(layer.weight()))) {
      results.push_back(layer(x));
      continue;
    }
    const Tensor y =
        linear_of_shared_input(x, layer.weight(), layer.is_decomposed() ? Tensor() : layer.bias(),
                               layer.change(), in_fp8 ? narrowed : Narrowed());
    results.push_back(layer.is_decomposed() ? layer.rescaled(y) : y);
  }
  return results;
}

Projected ComposedPass::project(const LayerInput& input, std::span<const Linear> layers) {
  return {apply(layers, input.x)};
}

Tensor ComposedPass::activate(const LayerInput& input, std::span<const Linear> layers,
                              const DenseSpec& spec) {
  const Activation activation = spec.activation;
  if (layers.size() == 1 && !spec.is_packed && !takes_fp8(layers[0]))
    return layers[0](input.x, activation);
  const std::vector<Tensor> wide = apply(layers, input.x);
  if (spec.is_packed) return gate_halves(wide[0], activation);
  if (wide.size() == 1) return ingot::activate(activation, wide[0]);
  return activation == Activation::silu ? swiglu(wide[0], wide[1])
                                        : ingot::activate(activation, wide[0]) * wide[1];
}

LayerOutput ComposedPass::feed_forward(const LayerInput& input, std::span<const Linear> layers,
                                       const Linear& down, const DenseSpec& spec) {
  const auto is_bare = [&](const Linear& layer) {
    return takes_fp8(layer) && !layer.has_adapter() && !layer.bias().defined();
  };
  const bool is_swiglu = spec.activation == Activation::silu && !spec.is_squared &&
                         (spec.is_packed || layers.size() == 2);
  if (!is_swiglu || !is_bare(down) || !std::ranges::all_of(layers, is_bare))
    return Pass::feed_forward(input, layers, down, spec);
  std::vector<Tensor> widening;
  for (const Linear& layer : layers) widening.push_back(layer.weight());
  return {swiglu_layers_in_fp8(input.x, widening, down.weight())};
}

AttentionHeads ComposedPass::heads_of(const Projected& projected, const AttentionSpec& spec,
                                      const HeadWeights& weights) const {
  const auto part = [&](int64_t which) {
    if (!spec.is_packed) return projected.parts[which];
    const int64_t end = (spec.head_count + which * spec.key_head_count) * spec.head_size;
    return slice(projected.parts[0], 2, which == 0 ? 0 : end - spec.key_head_count * spec.head_size,
                 end);
  };
  const auto split = [&](const Tensor& rows) {
    return reshape(rows, {rows.size(0), rows.size(1), -1, spec.head_size});
  };
  const auto prepared = [&](const Tensor& rows, const std::optional<RmsNorm>& norm) {
    return rotated(split(norm ? (*norm)(rows) : rows), options_, spec.rope, weights);
  };
  Tensor query = prepared(spec.has_gates ? half_of_each_head(part(0), spec.head_size, 0) : part(0),
                          weights.query_norm);
  if (weights.query_gains.defined()) {
    const Tensor gains = embedding(reshape(weights.query_gains, {-1, 1}), options_.positions);
    query = cast(query * reshape(gains, {-1, query.size(1), 1, 1}), query.dtype());
  }
  if (spec.projected == ProjectedHeads::none) {
    const auto lent = handover.heads.find(spec.lender);
    if (lent == handover.heads.end()) return {query};
    return {query, lent->second[0], lent->second[1]};
  }
  const Tensor key = prepared(part(1), weights.key_norm);
  Tensor values = part(spec.projected == ProjectedHeads::keys ? 1 : 2);
  if (spec.norms_values)
    values = rms_norm(values, full(values.device(), {spec.head_size}, 1), *spec.head_norm_epsilon);
  return {query, key, split(values)};
}

AttentionOptions ComposedPass::options_for(int64_t window, float scale, Site site) const {
  return {.causal = true,
          .window = window,
          .example_positions = options_.example_positions,
          .scale = scale,
          .dropout = options_.dropout,
          .key = key_for(options_, site.layer, 0)};
}

Tensor ComposedPass::attend(const Projected& projected, const AttentionSpec& spec,
                            const HeadWeights& weights, Site site) {
  AttentionOptions settings = options_for(spec.window, spec.scale, site);
  const Tensor& reach = options_.traits.reach;
  const int64_t time = projected.parts[0].size(1);
  if (spec.sight != Sight::none && reach.defined()) {
    settings.example_positions = {};
    settings.reach = reach;
    settings.lookahead = time;
  }
  if (spec.sight == Sight::all) {
    settings.causal = spec.window > 0 || reach.defined();
    if (spec.window > 0) settings.lookahead = spec.window - 1;
    return join_heads(
        attention_of_any_size(heads_of(projected, spec, weights), weights.sinks, settings));
  }
  if (spec.is_packed && !weights.frequencies.defined()) {
    const Tensor& all = projected.parts[0];
    return join_heads(packed_attention(
        reshape(all, {all.size(0), all.size(1), 3, -1, spec.head_size}), settings));
  }
  const auto [query, key, value] = heads_of(projected, spec, weights);
  if (spec.lends) handover.heads[site.number] = {key, value};
  return join_heads(attention_with_sinks(query, key, value, weights.sinks, settings));
}

Tensor ComposedPass::attend(const LatentHeads& heads, float scale, Site site) {
  return latent_attention(heads, options_for(0, scale, site));
}

Tensor ComposedPass::convolve(const Tensor& projected, const Taps& taps, Site) {
  return gated_convolution(projected, taps.weight, taps.bias, options_.example_positions);
}

Tensor ComposedPass::recur(RawRecurrence raw, const Taps& taps, Site) {
  raw.mixed = silu_of_convolution(raw.mixed, taps.weight, taps.bias, options_.example_positions);
  return recurrence(raw, options_.example_positions);
}

LayerOutput ComposedPass::mix_experts(const LayerInput& input, const Choices& choices,
                                      const ExpertWeights& weights) {
  if (options_.on_expert_use) options_.on_expert_use(share_in_use(choices, weights.up.size(0)));
  const Tensor rows = reshape(input.x, {-1, input.x.size(2)});
  return {reshape(ingot::mix_experts(rows, choices, weights), input.x.shape())};
}

}  // namespace ingot
