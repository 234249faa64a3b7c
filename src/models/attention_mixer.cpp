#include "models/attention_mixer.h"

#include "models/dropout_site.h"
#include "models/initial.h"

namespace ingot {
namespace {

/// u8 `[query, key]`: 0 for the keys that lie before a query's window.
Tensor window_mask(const Device& device, int64_t time, int64_t window) {
  std::vector<std::byte> mask;
  for (int64_t query = 0; query < time; ++query) {
    for (int64_t key = 0; key < time; ++key) mask.push_back(std::byte{query - key < window});
  }
  return Tensor::from_bytes(device, {time, time}, DType::u8, mask);
}

Tensor join_heads(const Tensor& heads) {
  return reshape(heads, {heads.size(0), heads.size(1), -1});
}

}  // namespace

AttentionMixer::AttentionMixer(const ModelConfig& config, const ParameterSource& source,
                               uint32_t layer, Tensor frequencies)
    : layer_(layer),
      head_count_(config.head_count),
      key_head_count_(config.key_value_heads()),
      head_size_(config.head_width()),
      window_(config.window_of(layer)),
      scale_(config.attention_scale()),
      frequencies_(std::move(frequencies)),
      amplitude_(config.rope ? config.rope->amplitude() : 1),
      projections_(placed_together(add_projections(config, source))),
      query_norm_(add_head_norm(config, source / "query_norm")),
      key_norm_(add_head_norm(config, source / "key_norm")),
      output_(add(Linear(source / "attention_output", config.query_width(), config.width,
                         residual_options(config, config.some_biases.attention_output)))) {}

std::vector<Linear> AttentionMixer::add_projections(const ModelConfig& config,
                                                    const ParameterSource& source) {
  const auto projection = [&](std::string_view name, int64_t outputs) {
    return add(Linear(source / name, config.width, outputs,
                      projection_options(config, config.some_biases.query_key_value)));
  };
  if (config.packed_projections) return {projection("query_key_value", 3 * config.query_width())};
  return {projection("query", config.query_width()), projection("key", config.key_value_width()),
          projection("value", config.key_value_width())};
}

std::optional<RmsNorm> AttentionMixer::add_head_norm(const ModelConfig& config,
                                                     const ParameterSource& source) {
  if (!config.head_norms) return std::nullopt;
  return add(RmsNorm(source, head_size_, config.norm_epsilon));
}

Tensor AttentionMixer::split_heads(const Tensor& rows) const {
  return reshape(rows, {rows.size(0), rows.size(1), -1, head_size_});
}

AttentionMixer::Heads AttentionMixer::heads_of(const Tensor& x, const Tensor& positions) const {
  const Tensor first = projections_.front()(x);
  const auto part = [&](int64_t which) {
    if (projections_.size() > 1) return which == 0 ? first : projections_[which](x);
    const int64_t width = first.size(2) / 3;
    return slice(first, 2, which * width, (which + 1) * width);
  };
  const auto prepare = [&](const Tensor& rows, const std::optional<RmsNorm>& norm) {
    const Tensor heads = split_heads(norm ? (*norm)(rows) : rows);
    return frequencies_.defined() ? rope(heads, positions, frequencies_, amplitude_) : heads;
  };
  return {prepare(part(0), query_norm_), prepare(part(1), key_norm_), split_heads(part(2))};
}

Tensor AttentionMixer::operator()(const LayerInput& input, const ForwardOptions& options) const {
  return options.cache != nullptr ? attend(input, *options.cache)
                                  : join_heads(attend(input.x, options));
}

Tensor AttentionMixer::attend(const Tensor& x, const ForwardOptions& options) const {
  const AttentionOptions settings{.causal = true,
                                  .window = window_,
                                  .example_positions = options.example_positions,
                                  .scale = scale_,
                                  .dropout = options.dropout,
                                  .key = key_for(options, layer_, DropoutSite::scores)};
  if (projections_.size() == 1) {
    return packed_attention(
        reshape(projections_.front()(x), {x.size(0), x.size(1), 3, -1, head_size_}), settings);
  }
  const auto [query, key, value] = heads_of(x, options.positions);
  return attention(query, key, value, settings);
}

Tensor AttentionMixer::attend(const LayerInput& input, const CachePass& cache) const {
  CachedAttention settings{.heads = {head_count_, key_head_count_, head_size_, cache.bits},
                           .scale = scale_,
                           .window = window_,
                           .frequencies = frequencies_,
                           .amplitude = amplitude_};
  if (query_norm_ && key_norm_) {
    settings.query_norm = query_norm_->weight();
    settings.key_norm = key_norm_->weight();
    settings.norm_epsilon = query_norm_->epsilon();
  }
  return cached_attention(project(input, projections_), cache.layers[layer_], cache.places,
                          settings);
}

// Flash attention never stores its weights, so they are computed the plain way.
Tensor AttentionMixer::maps(const Tensor& x, const Tensor& positions) const {
  const Heads heads = heads_of(x, positions);
  const auto by_head = [](const Tensor& part) { return transpose(cast(part, DType::f32), 1, 2); };
  const int64_t batch = x.size(0);
  const int64_t time = x.size(1);
  const Tensor sharing = reshape(by_head(heads.query), {batch, heads.key.size(2), -1, head_size_});
  const Tensor scores = matmul(sharing, transpose(by_head(heads.key)));
  return softmax(reshape(scores, {batch, -1, time, time}),
                 {.scale = scale_,
                  .mask = window_ > 0 ? window_mask(x.device(), time, window_) : Tensor(),
                  .causal = true});
}

}  // namespace ingot
