#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "ingot/autograd.h"
#include "ingot/model.h"
#include "models/block.h"
#include "models/initial.h"

namespace ingot {
namespace {

ModelConfig validated(ModelConfig config) {
  for (const auto& [name, size] : {std::pair{"vocabulary size", config.vocabulary_size},
                                   {"context", config.context},
                                   {"width", config.width},
                                   {"number of layers", config.layer_count},
                                   {"number of heads", config.head_count},
                                   {"number of convolution taps", config.convolution_taps}}) {
    if (size < 1) fail("a model's {} must be at least 1, not {}", name, size);
  }
  if (config.head_size <= 0 && config.width % config.head_count != 0) {
    fail("a width of {} cannot be split evenly among {} heads", config.width, config.head_count);
  }
  if (config.head_count % config.key_value_heads() != 0) {
    fail("{} heads cannot share {} key and value heads evenly", config.head_count,
         config.key_value_heads());
  }
  if (config.packed_projections &&
      (config.rope || config.head_norms || config.key_value_heads() != config.head_count)) {
    fail("RoPE, head norms and shared key heads need separate projections");
  }
  const std::vector<LayerKind>& kinds = config.layer_kinds;
  if (!kinds.empty() && std::ssize(kinds) != config.layer_count) {
    fail("a model of {} layers has {} layer kinds", config.layer_count, kinds.size());
  }
  if (config.window < 1 && std::ranges::count(kinds, LayerKind::sliding_attention) > 0) {
    fail("sliding attention needs a window of at least 1, not {}", config.window);
  }
  return config;
}

Tensor count_up(const Device& device, int64_t count) {
  std::vector<int32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return Tensor::from_ids(device, {count}, numbers);
}

Tensor times(const Tensor& x, float factor) { return factor == 1 ? x : x * factor; }

}  // namespace

Model::Model(ModelConfig config, const ParameterSource& source, DType dtype)
    : config_(validated(std::move(config))),
      dtype_(dtype),
      adapter_(source.adapter()),
      tokens_(add(
          Embedding(source / "tokens", config_.vocabulary_size, config_.width, initial_deviation))),
      positions_(config_.rope ? std::nullopt
                              : std::optional(add(Embedding(source / "positions", config_.context,
                                                            config_.width, initial_deviation)))),
      blocks_(add_blocks(source / "blocks")),
      final_norm_(std::make_shared<StreamNorm>(add(StreamNorm(config_, source / "final_norm")))),
      output_weight_(
          config_.tied_embeddings
              ? tokens_.weight()
              : add(source.get("output.weight", tokens_.weight().shape(), {0, initial_deviation}))),
      counting_(count_up(device(), config_.context)) {
  if (!is_floating(dtype) || !device().info().supports(dtype)) {
    fail("{} cannot compute in {}. Use --dtype f32.", device().name(), to_string(dtype));
  }
}

Model::Blocks Model::add_blocks(const ParameterSource& source) {
  Tensor frequencies;
  if (config_.rope) {
    const std::vector<float> values = config_.rope->frequencies(config_.head_width());
    frequencies = Tensor::from_floats(device(), {std::ssize(values)}, values);
  }
  Blocks blocks;
  for (uint32_t layer = 0; layer < config_.layer_count; ++layer) {
    blocks.push_back(std::make_shared<DecoderBlock>(
        add(DecoderBlock(config_, source / std::to_string(layer), layer, frequencies))));
  }
  return blocks;
}

ForwardOptions Model::completed(const Tensor& ids, ForwardOptions options) const {
  if (ids.rank() != 2 || ids.element_count() == 0) {
    fail("model: ids must be [batch, time] and not empty, not {}", to_string(ids.shape()));
  }
  if (ids.size(1) > config_.context && options.cache == nullptr) {
    fail("the input has {} tokens and the model's context is {}", ids.size(1), config_.context);
  }
  if (!options.positions.defined()) options.positions = options.example_positions;
  if (!options.positions.defined()) options.positions = slice(counting_, 0, 0, ids.size(1));
  return options;
}

Tensor Model::embed(const Tensor& ids, const ForwardOptions& pass) const {
  const DType dtype = pass.cache != nullptr ? pass.cache->dtype : dtype_;
  // An f32 pass may find its table in 16 bits.
  const Tensor rows = dtype == DType::f32 ? cast(tokens_(ids), dtype) : tokens_(ids);
  const Tensor tokens = times(rows, config_.multipliers.embedding);
  return cast(positions_ ? tokens + (*positions_)(pass.positions) : tokens, dtype);
}

// Dividing before the projection touches far fewer numbers than dividing the logits.
Tensor Model::for_output(const Tensor& hidden_states) const {
  return times(hidden_states, 1 / config_.multipliers.logit_divisor);
}

Tensor Model::operator()(const Tensor& ids, const ForwardOptions& options) const {
  return logits(hidden_states(ids, options));
}

Tensor Model::hidden_states(const Tensor& ids, const ForwardOptions& options) const {
  const ForwardOptions pass = completed(ids, options);
  ResidualStream stream{dropout(embed(ids, pass), pass.dropout, pass.key.with_stream(0))};
  for (const auto& block : blocks_) {
    const auto whole = [block, pass](const Tensor& x) { return (*block)({x}, pass).sum(); };
    stream =
        pass.recompute ? ResidualStream{recompute(whole, stream.sum())} : (*block)(stream, pass);
  }
  return (*final_norm_)(stream.base, stream.branch).normalised;
}

Tensor Model::loss(const Tensor& ids, const Tensor& targets, const ForwardOptions& options,
                   const CrossEntropyOptions& scoring) const {
  return linear_cross_entropy(for_output(hidden_states(ids, options)), output_weight_, targets,
                              scoring);
}

Tensor Model::logits(const Tensor& hidden_states) const {
  const Tensor x = for_output(hidden_states);
  // Only `project` spares a GPU the widening of 16-bit weights for f32 rows.
  const bool is_decoding = !needs_gradient(x) && !needs_gradient(output_weight_) && x.rank() > 0 &&
                           x.size(-1) == config_.width && x.device() == device() &&
                           x.element_count() <= max_fused_rows * config_.width;
  return is_decoding ? project(x, std::array{LinearWeights{output_weight_}})
                     : linear(x, output_weight_);
}

std::vector<Tensor> Model::layer_states(const Tensor& ids) const {
  const ForwardOptions pass = completed(ids, {});
  std::vector<Tensor> states{embed(ids, pass)};
  for (const auto& block : blocks_) states.push_back((*block)({states.back()}, pass).sum());
  return states;
}

Tensor Model::attention_maps(const Tensor& ids, int64_t layer) const {
  if (layer < 0 || layer >= config_.layer_count) {
    fail("there is no layer {}; the model's are 0 to {}", layer, config_.layer_count - 1);
  }
  const ForwardOptions pass = completed(ids, {});
  Tensor x = embed(ids, pass);
  for (const auto& block : std::span(blocks_).first(layer)) x = (*block)({x}, pass).sum();
  return blocks_[layer]->attention_maps(x, pass.positions);
}

void Model::check_ids(std::span<const int32_t> ids) const {
  for (const int32_t id : ids) {
    if (id < 0 || id >= config_.vocabulary_size) {
      fail("token id {} is outside the model's vocabulary of {}", id, config_.vocabulary_size);
    }
  }
}

}  // namespace ingot
