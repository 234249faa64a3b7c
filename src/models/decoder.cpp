#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "ingot/attention.h"
#include "ingot/model.h"
#include "ingot/ops.h"

namespace ingot {
namespace {

constexpr float initial_deviation = 0.02F;

/// Each place where dropout is applied draws from a stream of its own. The embeddings have stream
/// 0.
enum class DropoutSite : uint32_t { scores = 1, attention_output, feed_forward_output };

RandomKey key_for(const ForwardOptions& options, uint32_t layer, DropoutSite site) {
  return options.key.with_stream(3 * layer + static_cast<uint32_t>(site));
}

ModelConfig validated(ModelConfig config) {
  for (const auto& [name, size] : {std::pair{"vocabulary size", config.vocabulary_size},
                                   {"context", config.context},
                                   {"width", config.width},
                                   {"number of layers", config.layer_count},
                                   {"number of heads", config.head_count}}) {
    if (size < 1) fail("a model's {} must be at least 1, not {}", name, size);
  }
  if (config.width % config.head_count != 0) {
    fail("a width of {} cannot be split evenly among {} heads", config.width, config.head_count);
  }
  return config;
}

LayerNormOptions norm_options(const ModelConfig& config) {
  return {.bias = config.biases, .epsilon = config.norm_epsilon};
}

/// For the projections that add to the residual stream, whose variance then does not grow with
/// depth.
LinearOptions residual_options(const ModelConfig& config) {
  return {config.biases, initial_deviation / std::sqrt(2 * static_cast<float>(config.layer_count))};
}

Tensor count_up(const Device& device, int64_t count) {
  std::vector<int32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return Tensor::from_ids(device, {count}, numbers);
}

}  // namespace

Model::Block::Block(const ModelConfig& config, const ParameterSource& source, uint32_t index)
    : index_(index),
      head_count_(config.head_count),
      activation_(config.activation),
      attention_norm_(
          add(LayerNorm(source / "attention_norm", config.width, norm_options(config)))),
      query_key_value_(add(Linear(source / "query_key_value", config.width, 3 * config.width,
                                  {config.biases, initial_deviation}))),
      attention_output_(add(Linear(source / "attention_output", config.width, config.width,
                                   residual_options(config)))),
      feed_forward_norm_(
          add(LayerNorm(source / "feed_forward_norm", config.width, norm_options(config)))),
      up_(add(Linear(source / "up", config.width, config.inner_width(),
                     {config.biases, initial_deviation}))),
      down_(add(
          Linear(source / "down", config.inner_width(), config.width, residual_options(config)))) {}

Model::Stream Model::Block::operator()(const Stream& stream, const ForwardOptions& options) const {
  const auto drop = [&](const Tensor& branch, DropoutSite site) {
    return dropout(branch, options.dropout, key_for(options, index_, site));
  };
  const auto [x, for_attention] = attention_norm_(stream.base, stream.branch);
  const Tensor attended = reshape(attend(query_key_value_(for_attention), options), x.shape());
  const auto [y, for_feed_forward] =
      feed_forward_norm_(x, drop(attention_output_(attended), DropoutSite::attention_output));
  const Tensor inner = up_(for_feed_forward, activation_);
  return {y, drop(down_(inner), DropoutSite::feed_forward_output)};
}

Tensor Model::Block::attend(const Tensor& projected, const ForwardOptions& options) const {
  const int64_t batch = projected.size(0);
  const int64_t width = projected.size(2) / 3;
  const int64_t head_size = width / head_count_;
  if (options.cache.empty()) {
    return packed_attention(reshape(projected, {batch, -1, 3, head_count_, head_size}),
                            {.causal = true,
                             .dropout = options.dropout,
                             .key = key_for(options, index_, DropoutSite::scores)});
  }

  const auto third = [&](int64_t part) {
    return slice(projected, 2, part * width, (part + 1) * width);
  };
  const auto heads = [&](const Tensor& rows) {
    return reshape(rows, {batch, -1, head_count_, head_size});
  };
  const LayerCache& cache = options.cache[index_];
  write_rows(cache.keys, third(1), options.positions);
  write_rows(cache.values, third(2), options.positions);
  return attention(heads(third(0)), heads(cache.keys), heads(cache.values),
                   {.causal = true, .position = options.positions});
}

// Flash attention never stores its weights, so they are computed the plain way.
Tensor Model::Block::attention_maps(const Tensor& x) const {
  const Tensor projected = cast(query_key_value_(attention_norm_(x)), DType::f32);
  const int64_t time = x.size(1);
  const int64_t width = x.size(2);
  const int64_t head_size = width / head_count_;
  const auto heads = [&](int64_t part) {
    const Tensor rows = slice(projected, 2, part * width, (part + 1) * width);
    return transpose(reshape(rows, {-1, time, head_count_, head_size}), 1, 2);
  };
  return softmax(matmul(heads(0), transpose(heads(1))),
                 {.scale = 1 / std::sqrt(static_cast<float>(head_size)), .causal = true});
}

Model::Model(ModelConfig config, const ParameterSource& source, DType dtype)
    : config_(validated(std::move(config))),
      dtype_(dtype),
      tokens_(add(
          Embedding(source / "tokens", config_.vocabulary_size, config_.width, initial_deviation))),
      positions_(
          add(Embedding(source / "positions", config_.context, config_.width, initial_deviation))),
      blocks_(add_blocks(source / "blocks")),
      final_norm_(add(LayerNorm(source / "final_norm", config_.width, norm_options(config_)))),
      output_weight_(
          config_.tied_embeddings
              ? tokens_.weight()
              : add(source.get("output.weight", tokens_.weight().shape(), {0, initial_deviation}))),
      counting_(count_up(device(), config_.context)) {
  if (!is_floating(dtype) || !device().info().supports(dtype)) {
    fail("{} cannot compute in {}. Use --dtype f32.", device().name(), to_string(dtype));
  }
}

std::vector<Model::Block> Model::add_blocks(const ParameterSource& source) {
  std::vector<Block> blocks;
  blocks.reserve(config_.layer_count);
  for (uint32_t index = 0; index < config_.layer_count; ++index) {
    blocks.push_back(add(Block(config_, source / std::to_string(index), index)));
  }
  return blocks;
}

Tensor Model::operator()(const Tensor& ids, const ForwardOptions& options) const {
  return logits(hidden_states(ids, options));
}

Tensor Model::embed(const Tensor& ids, const Tensor& positions) const {
  if (ids.rank() != 2 || ids.element_count() == 0) {
    fail("model: ids must be [batch, time] and not empty, not {}", to_string(ids.shape()));
  }
  if (ids.size(1) > config_.context) {
    fail("the input has {} tokens and the model's context is {}", ids.size(1), config_.context);
  }
  const Tensor places = positions.defined() ? positions : slice(counting_, 0, 0, ids.size(1));
  return cast(tokens_(ids) + positions_(places), dtype_);
}

Tensor Model::hidden_states(const Tensor& ids, const ForwardOptions& options) const {
  if (!options.cache.empty() && options.cache.size() != blocks_.size()) {
    fail("model: the cache has {} layers and the model {}", options.cache.size(), blocks_.size());
  }
  const Tensor x = embed(ids, options.positions);
  ForwardOptions pass = options;
  if (!pass.positions.defined()) pass.positions = slice(counting_, 0, 0, ids.size(1));

  Stream stream{dropout(x, pass.dropout, pass.key.with_stream(0))};
  for (const Block& block : blocks_) stream = block(stream, pass);
  return final_norm_(stream.base, stream.branch).normalised;
}

Tensor Model::loss(const Tensor& ids, const Tensor& targets, const ForwardOptions& options,
                   const CrossEntropyOptions& scoring) const {
  return linear_cross_entropy(hidden_states(ids, options), output_weight_, targets, scoring);
}

Tensor Model::logits(const Tensor& hidden_states) const {
  return linear(hidden_states, output_weight_);
}

std::vector<Tensor> Model::layer_states(const Tensor& ids) const {
  std::vector<Tensor> states{embed(ids)};
  for (const Block& block : blocks_) states.push_back(block({states.back()}, {}).sum());
  return states;
}

Tensor Model::attention_maps(const Tensor& ids, int64_t layer) const {
  if (layer < 0 || layer >= config_.layer_count) {
    fail("there is no layer {}; the model's are 0 to {}", layer, config_.layer_count - 1);
  }
  Tensor x = embed(ids);
  for (const Block& block : std::span(blocks_).first(layer)) x = block({x}, {}).sum();
  return blocks_[layer].attention_maps(x);
}

void Model::check_ids(std::span<const int32_t> ids) const {
  for (const int32_t id : ids) {
    if (id < 0 || id >= config_.vocabulary_size) {
      fail("token id {} is outside the model's vocabulary of {}", id, config_.vocabulary_size);
    }
  }
}

}  // namespace ingot
