#include "model/fused_pass.h"

#include <algorithm>
#include <array>

#include "ingot/gated.h"
#include "model/adapter_bank.h"
#include "model/composed_pass.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

ProjectOptions with_norm(const LayerInput& input, ProjectOptions options) {
  if (input.pending_norm == nullptr) return options;
  options.norm_weight = input.pending_norm->weight();
  options.norm_epsilon = input.pending_norm->epsilon();
  return options;
}

Tensor project_adapted(const Tensor& x, const Linear& layer) {
  std::vector<LinearWeights> weights = weights_of({&layer, 1});
  if (layer.is_decomposed()) weights[0].bias = {};
  Tensor y = project(x, weights);
  if (!layer.has_adapter()) return y;
  const auto& [a, b, scale] = layer.change();
  y = project(project(x, std::array{LinearWeights{a}}, {.scale = scale}),
              std::array{LinearWeights{b}}, {.sum = y});
  return layer.is_decomposed() ? layer.rescaled(y) : y;
}

Tensor project_unfused(const Tensor& x, std::span<const Linear> layers,
                       const ProjectOptions& options) {
  std::vector<Tensor> parts;
  for (const Linear& layer : layers) parts.push_back(project_adapted(x, layer));
  Tensor y = parts.front();
  if (parts.size() > 1) y = options.gated ? swiglu(parts[0], parts[1]) : concatenate(parts, -1);
  if (parts.size() == 1 && options.gated) y = gate_halves(y, Activation::silu);
  if (options.scale != 1) y = y * options.scale;
  return options.sum.defined() ? y + options.sum : y;
}

/// With any adapter that all rows have.
Tensor project_alike(const LayerInput& input, std::span<const Linear> layers,
                     const ProjectOptions& options) {
  if (std::ranges::any_of(layers, &Linear::has_adapter)) {
    return project_unfused(input.normalised(), layers, options);
  }
  return project(input.x, weights_of(layers), with_norm(input, options));
}

LayerOutput mix_rows(const LayerInput& input, const Choices& choices,
                     const ExpertWeights& weights) {
  const Tensor chosen = try_chosen_experts(input.x, choices.experts, weights, with_norm(input, {}));
  if (chosen.defined()) return {.x = chosen, .pending_weights = choices.weights};
  const Tensor rows = reshape(input.normalised(), {-1, input.x.size(-1)});
  return {reshape(mix_experts(rows, choices, weights), input.x.shape())};
}

}  // namespace

std::vector<LinearWeights> weights_of(std::span<const Linear> layers) {
  std::vector<LinearWeights> weights;
  for (const Linear& layer : layers)
    weights.push_back({layer.weight(), layer.bias(), layer.scales()});
  return weights;
}

Tensor FusedPass::project_layers(const LayerInput& input, std::span<const Linear> layers,
                                 const ProjectOptions& options) const {
  const auto found = cache_.adapters != nullptr ? cache_.adapters->find(layers) : std::nullopt;
  if (!found) return project_alike(input, layers, options);
  return project_adapted_rows(
      input.x, found->stack, found->layers, cache_.adapter_tiles, with_norm(input, options),
      [&] { return project_alike(input, layers, {.scale = options.scale, .sum = options.sum}); });
}

std::pair<Tensor, LayerInput> FusedPass::enter(const StreamNorm& norm,
                                               const ResidualStream& stream) {
  if (norm.as_rms() != nullptr && !stream.branch.defined())
    return {stream.base, {stream.base, norm.as_rms()}};
  const auto [sum, normalised] = norm(stream.base, stream.branch);
  return {sum, {normalised}};
}

ResidualStream FusedPass::leave(const Tensor& sum, const LayerOutput& output, float scale,
                                Site site) {
  ResidualStream stream = add_branch(sum, output, scale);
  const auto has_state = [](const PagedCache& state) { return state.slots.defined(); };
  if (!cache_.kept_rows.defined() || !has_state(cache_.states[site.number]) ||
      std::ranges::any_of(cache_.states.subspan(site.number + 1), has_state)) {
    return stream;
  }
  return {embedding(reshape(stream.sum(), {-1, sum.size(2)}), cache_.kept_rows)};
}

ResidualStream FusedPass::add_branch(const Tensor& sum, const LayerOutput& output, float scale) {
  if (output.pending_weights.defined() && scale == 1)
    return {add_collected_rows(sum, output.x, output.pending_weights)};
  if (output.pending_projection == nullptr)
    return {sum, scale == 1 ? finish(output) : finish(output) * scale};
  return {project_layers({output.x}, {output.pending_projection, 1}, {.scale = scale, .sum = sum})};
}

Projected FusedPass::project(const LayerInput& input, std::span<const Linear> layers) {
  Projected projected{.joined = project_layers(input, layers)};
  int64_t first = 0;
  for (const Linear& layer : layers) {
    const int64_t end = first + layer.weight().size(0);
    projected.parts.push_back(slice(projected.joined, -1, first, end));
    first = end;
  }
  return projected;
}

Tensor FusedPass::activate(const LayerInput& input, std::span<const Linear> layers,
                           const DenseSpec& spec) {
  const Activation activation = spec.activation;
  if (spec.is_gated && activation == Activation::silu)
    return project_layers(input, layers, {.gated = true});
  if (spec.is_packed) return gate_halves(project_layers(input, layers), activation);
  const Tensor active = ingot::activate(activation, project_layers(input, layers.first(1)));
  return layers.size() == 2 ? active * project_layers(input, layers.last(1)) : active;
}

Tensor FusedPass::attend(const Projected& projected, const AttentionSpec& spec,
                         const HeadWeights& weights, Site site) {
  const PagedCache& state =
      cache_.states[spec.projected == ProjectedHeads::none ? spec.lender : site.number];
  // Keys keep their turns, so the choice rests on the most tokens that a sequence can have.
  const int64_t context = state.tables.size(1) * page_length;
  CachedAttention settings{
      .heads = {spec.head_count, spec.key_head_count, spec.head_size, cache_.element},
      .scale = spec.scale,
      .window = spec.window,
      .sinks = weights.sinks,
      .has_gates = spec.has_gates,
      .frequencies = weights.frequencies_for(spec.rope, context),
      .amplitude = spec.rope.amplitude,
      .projected = spec.projected,
      .norms_values = spec.norms_values,
      .growth = spec.growth};
  const TokenTraits& traits = handover.traits;
  const auto prepared_heads = [&] {
    return ComposedPass({.positions = positions(), .traits = traits})
        .heads_of(projected, spec, weights);
  };
  // The kernel turns a row by its place in the cache, which pictures shift.
  if (traits.axes.defined() && !spec.rope.axes.empty()) {
    const auto [query, key, value] = prepared_heads();
    settings.has_gates = false;
    settings.frequencies = {};
    settings.amplitude = 1;
    const Tensor joined = reshape(concatenate({query, key, value}, 2), {1, query.size(1), -1});
    return cached_attention(joined, state, cache_.places, settings);
  }
  if (weights.query_norm) {
    settings.query_norm = weights.query_norm->weight();
    settings.key_norm = weights.key_norm ? weights.key_norm->weight() : settings.query_norm;
    settings.norm_epsilon = weights.query_norm->epsilon();
  }
  Tensor results = cached_attention(projected.joined, state, cache_.places, settings);
  if (spec.sight == Sight::pictures && traits.reach.defined())
    attend_in_pictures(prepared_heads().query, state, settings, results);
  return results;
}

void FusedPass::attend_in_pictures(const Tensor& queries, const PagedCache& state,
                                   const CachedAttention& settings, const Tensor& results) const {
  for (const LongRun& run : cache_.picture_runs) {
    const auto own = [&](const Tensor& all) {
      return slice(all, 1, run.first_row, run.first_row + run.length);
    };
    const int64_t first =
        settings.window > 0 ? std::max<int64_t>(run.past + 1 - settings.window, 0) : 0;
    const View seen =
        gather_sequence(state, cache_.places, settings.heads, run, first, queries.dtype()).view();
    const Tensor heads =
        attention(own(queries), Tensor(seen.select(2, 0)), Tensor(seen.select(2, 1)),
                  {.causal = true,
                   .window = settings.window,
                   .scale = settings.scale,
                   .lookahead = run.length,
                   .reach = own(handover.traits.reach)});
    copy_into(own(results), reshape(heads, {1, run.length, -1}));
  }
}

Tensor FusedPass::attend(const LatentHeads& heads, float scale, Site site) {
  return cached_latent_attention(heads, scale, cache_.states[site.number], cache_.places,
                                 cache_.element);
}

Tensor FusedPass::positions() const { return Tensor(cache_.places.places.view().select(0, 0)); }

Tensor FusedPass::convolve(const Tensor& projected, const Taps& taps, Site site) {
  return cached_convolution(projected, cache_.states[site.number].slots, cache_.places, taps.weight,
                            taps.bias, true);
}

// A slot has the recurrence's matrices, and then the convolution's inputs.
Tensor FusedPass::recur(RawRecurrence raw, const Taps& taps, Site site) {
  const Tensor& slots = cache_.states[site.number].slots;
  const Tensor inputs = slice(slots, 1, raw.heads.state_floats(), slots.size(1));
  raw.mixed = cached_convolution(raw.mixed, inputs, cache_.places, taps.weight, taps.bias, false);
  return cached_recurrence(raw, slots, cache_.places);
}

LayerOutput FusedPass::mix_experts(const LayerInput& input, const Choices& choices,
                                   const ExpertWeights& weights) {
  const Device& device = input.x.device();
  if (!is_invariant(device)) return mix_rows(input, choices, weights);
  return {in_pieces(input.x, invariant_rows(device), [&](const Tensor& rows, int64_t first) {
    const auto own = [&](const Tensor& all) { return slice(all, 0, first, first + rows.size(0)); };
    const LayerOutput mixed =
        mix_rows({rows, input.pending_norm}, {own(choices.experts), own(choices.weights)}, weights);
    return reshape(finish(mixed), rows.shape());
  })};
}

}  // namespace ingot
