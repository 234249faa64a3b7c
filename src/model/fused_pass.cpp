#include "model/fused_pass.h"

#include <algorithm>
#include <array>

#include "ingot/gated.h"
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
  Tensor y = project(x, weights_of({&layer, 1}));
  if (!layer.has_adapter()) return y;
  const auto& [a, b, scale] = layer.change();
  return project(project(x, std::array{LinearWeights{a}}, {.scale = scale}),
                 std::array{LinearWeights{b}}, {.sum = y});
}

Tensor project_unfused(const Tensor& x, std::span<const Linear> layers,
                       const ProjectOptions& options) {
  std::vector<Tensor> parts;
  for (const Linear& layer : layers) parts.push_back(project_adapted(x, layer));
  Tensor y = parts.front();
  if (parts.size() > 1) y = options.gated ? swiglu(parts[0], parts[1]) : concatenate(parts, -1);
  if (options.scale != 1) y = y * options.scale;
  return options.sum.defined() ? y + options.sum : y;
}

/// The op `project`, for layers that may have adapters.
Tensor project_layers(const LayerInput& input, std::span<const Linear> layers,
                      const ProjectOptions& options = {}) {
  if (std::ranges::any_of(layers, &Linear::has_adapter)) {
    return project_unfused(input.normalised(), layers, options);
  }
  return project(input.x, weights_of(layers), with_norm(input, options));
}

LayerOutput mix_rows(const LayerInput& input, const Choices& choices,
                     const ExpertWeights& weights) {
  const std::array widening = weights.widening();
  const std::array narrowing = weights.narrowing();
  const ProjectOptions gating = with_norm(input, {.gated = true});
  if (!can_project_chosen(input.x, widening, gating.norm_weight) ||
      !can_project_chosen(input.x, narrowing)) {
    const Tensor rows = reshape(input.normalised(), {-1, input.x.size(-1)});
    return {reshape(mix_experts(rows, choices, weights), input.x.shape())};
  }
  const Tensor inner = project_chosen(input.x, widening, choices.experts, gating);
  return {.x = project_chosen(inner, narrowing, choices.experts),
          .pending_weights = choices.weights};
}

}  // namespace

std::vector<LinearWeights> weights_of(std::span<const Linear> layers) {
  std::vector<LinearWeights> weights;
  for (const Linear& layer : layers)
    weights.push_back({layer.weight(), layer.bias(), layer.scales()});
  return weights;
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
                           Activation activation) {
  if (layers.size() == 2 && activation == Activation::silu)
    return project_layers(input, layers, {.gated = true});
  const Tensor active = ingot::activate(activation, project_layers(input, layers.first(1)));
  return layers.size() == 2 ? active * project_layers(input, layers.last(1)) : active;
}

Tensor FusedPass::attend(const Projected& projected, const AttentionSpec& spec,
                         const HeadWeights& weights, Site site) {
  CachedAttention settings{
      .heads = {spec.head_count, spec.key_head_count, spec.head_size, cache_.element},
      .scale = spec.scale,
      .window = spec.window,
      .has_gates = spec.has_gates,
      .frequencies = weights.frequencies,
      .amplitude = spec.rope.amplitude};
  if (weights.query_norm && weights.key_norm) {
    settings.query_norm = weights.query_norm->weight();
    settings.key_norm = weights.key_norm->weight();
    settings.norm_epsilon = weights.query_norm->epsilon();
  }
  return cached_attention(projected.joined, cache_.states[site.number], cache_.places, settings);
}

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
