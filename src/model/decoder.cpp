#include "model/decoder.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error.h"
#include "model/weight_store.h"
#include "ops/pointwise/pointwise.h"

namespace ingot {
namespace {

Tensor times(const Tensor& x, float factor) { return factor == 1 ? x : x * factor; }

}  // namespace

Decoder::Decoder(const Blueprint& blueprint, const ParameterSource& given)
    : peers_(given.peers()),
      store_(given.store()),
      input_scale_(blueprint.input.scale),
      logit_divisor_(blueprint.head.divisor),
      logit_cap_(blueprint.head.cap),
      position_offset_(blueprint.input.position_offset) {
  const ParameterSource source =
      given.watched([&](const ParameterInfo& info) { declarations_.push_back(info); });
  const int64_t width = blueprint.width;
  tokens_ =
      add(Embedding(source / "tokens", blueprint.input.vocabulary_size, width, initial_deviation));
  if (const int64_t count = blueprint.input.position_count; count > 0) {
    positions_ =
        add(Embedding(source / "positions", position_offset_ + count, width, initial_deviation));
  }
  if (const int64_t count = blueprint.input.type_count; count > 0)
    types_ = add(Embedding(source / "types", count, width, initial_deviation));
  if (blueprint.input.norm) input_norm_ = add(StreamNorm(*blueprint.input.norm, source, width));
  if (const int64_t own = blueprint.input.layer_width; own > 0) {
    const int64_t all = own * std::ssize(blueprint.layers);
    // The projection lies outside the blocks, and so takes no adapter.
    layer_embeddings_ = {
        add(Embedding(source / "layer_tokens", blueprint.input.vocabulary_size, all,
                      initial_deviation)),
        add(Linear(source / "layer_projection", width, all,
                   {.bias = false, .role = ParameterRole::table})),
        add(RmsNorm(source / "layer_projection_norm", own, blueprint.last.value().epsilon))};
  }

  Constants constants(tokens_->weight().device());
  const auto add_layer = [&](const Layer& layer) {
    const auto index = static_cast<uint32_t>(layers_.size());
    const size_t first_parameter = named_parameters().size();
    std::vector<BuiltBranch>& built = layers_.emplace_back();
    for (const Branch& branch : layer) {
      built.push_back(add(
          BuiltBranch(branch, {.source = source / "blocks" / std::to_string(index),
                               .site = {index, static_cast<uint32_t>(built.size()), states_.size()},
                               .width = width,
                               .layer_count = std::ssize(blueprint.layers),
                               .constants = constants})));
      states_.push_back(built.back().state());
      const auto* attention = std::get_if<AttentionSpec>(&branch.part);
      if (attention == nullptr) continue;
      if (attention->lends) lending_layers_.insert(index);
      has_axes_ |= !attention->rope.axes.empty();
      sees_pictures_ |= attention->sight == Sight::pictures;
    }
    layer_devices_.push_back(named_parameters().at(first_parameter).tensor.device());
    state_devices_.resize(states_.size(), layer_devices_.back());
  };
  std::ranges::for_each(blueprint.layers, add_layer);

  if (blueprint.last) last_ = add(StreamNorm(*blueprint.last, source, width));
  if (const auto& head = blueprint.scores) {
    // As they lie outside the blocks, they take no adapter.
    scores_ = {
        add(Linear(source / "score_hidden", width, width,
                   {.bias = head->has_bias, .role = ParameterRole::table})),
        head->norm ? std::optional(add(StreamNorm(*head->norm, source, width))) : std::nullopt,
        add(Linear(source / "score_output", width, head->label_count,
                   {.role = ParameterRole::exact}))};
  }
  output_weight_ = blueprint.head.is_tied
                       ? tokens_->weight()
                       : add(source.get("output.weight", tokens_->weight().shape(),
                                        {0, initial_deviation}, ParameterRole::table));
  output_change_ = add_change(source / "output", output_weight_.shape());
  if (const auto& head = blueprint.multi_token) {
    const ParameterSource own = source / "blocks" / std::to_string(layers_.size());
    add_layer(head->layer);
    multi_token_ = {add(StreamNorm(head->embedding_norm, own, width)),
                    add(StreamNorm(head->state_norm, own, width)),
                    add(Linear(own / "multi_token_projection", 2 * width, width, {.bias = false})),
                    add(StreamNorm(head->last, own, width))};
  }
  for (const auto& [name, tensor] : named_parameters()) {
    if (std::ranges::count(devices_, tensor.device()) == 0) devices_.push_back(tensor.device());
  }
  if (is_spread()) check_spread();
  if (peers_ && !trainable_parameters().empty())
    fail("a model that processes divide cannot be trained, nor can its adapter");
}

void Decoder::require_whole(std::string_view what) const {
  if (store_ && store_->storage().is_partial())
    fail("{} needs a model whose weights are neither sharded nor streamed", what);
}

void Decoder::check_spread() const {
  if (!trainable_parameters().empty()) {
    fail("a model on several devices ({} and {}) cannot be trained, nor can its adapter",
         devices_[0].name(), devices_[1].name());
  }
  if (lending_layers_.empty()) return;
  const size_t first = *lending_layers_.begin();
  for (size_t layer = first; layer < layer_count(); ++layer) {
    if (device_of(layer) == device_of(first)) continue;
    fail("layers {} to {} share keys and values, so they must be on one device", first,
         layer_count() - 1);
  }
}

Tensor Decoder::embed(const Tensor& ids, const Tensor& positions, DType dtype,
                      const TokenTraits& traits) const {
  // An f32 pass may find its table in 16 bits.
  const Tensor rows = dtype == DType::f32 ? cast((*tokens_)(ids), dtype) : (*tokens_)(ids);
  Tensor x = times(rows, input_scale_);
  if (traits.rows.defined()) x = x * traits.is_text + slice(traits.rows, 2, 0, x.size(2));
  if (types_)
    x = x + (traits.types.defined() ? (*types_)(traits.types) : slice(types_->weight(), 0, 0, 1));
  if (positions_) {
    const Tensor& table = positions_->weight();
    x = x + (position_offset_ == 0
                 ? (*positions_)(positions)
                 : embedding(slice(table, 0, position_offset_, table.size(0)), positions));
  }
  x = cast(x, dtype);
  return input_norm_ ? (*input_norm_)(x).normalised : x;
}

Tensor Decoder::start(const Tensor& ids, DType dtype, Pass& pass) const {
  Tensor x = embed(ids, pass.positions(), dtype, pass.handover.traits);
  if (!layer_embeddings_) return x;
  const auto& [table, projection, norm] = *layer_embeddings_;
  const auto root_of = [](int64_t width) { return std::sqrt(static_cast<float>(width)); };
  const Tensor projected = norm(pass.project({x}, projection) / root_of(x.size(2)));
  Tensor rows = cast(table(ids), dtype);
  // The rows of pictures and sounds take those of the padding token, which is the first.
  if (const Tensor& is_text = pass.handover.traits.is_text; is_text.defined()) {
    const Tensor padding = cast(table(zeros(ids.device(), {1}, DType::i32)), dtype);
    rows = rows * is_text + padding * (-is_text + 1);
  }
  rows = rows * root_of(norm.weight().size(0));
  pass.handover.layer_embeddings = (projected + rows) / std::numbers::sqrt2_v<float>;
  return x;
}

ResidualStream Decoder::run_branches(size_t layer, Range branches, ResidualStream stream,
                                     Pass& pass) const {
  for (const BuiltBranch& branch :
       std::span(layers_[layer]).subspan(branches.begin, branches.size())) {
    stream = branch(std::move(stream), pass);
  }
  const Tensor& rows = pass.handover.traits.rows;
  const int64_t width = stream.base.size(2);
  const int64_t first = static_cast<int64_t>(layer + 1) * width;
  if (!rows.defined() || branches.end < branch_count(layer) || first >= rows.size(2)) return stream;
  return {stream.sum(), cast(slice(rows, 2, first, first + width), stream.base.dtype())};
}

Tensor Decoder::finish(const ResidualStream& stream) const {
  return last_ ? (*last_)(stream.base, stream.branch).normalised : stream.sum();
}

Tensor Decoder::scores(const Tensor& pooled) const {
  const auto& [hidden, norm, output] = scores_.value();
  return output(norm ? (*norm)(gelu(hidden(pooled))).normalised
                     : pointwise(Function::tangent, hidden(pooled)));
}

Tensor Decoder::look_ahead(const Tensor& hidden_states, const Tensor& next_ids,
                           const Tensor& positions, Pass& pass) const {
  const MultiTokenHead& head = multi_token_.value();
  const Tensor both = concatenate(
      {head.embedding_norm(embed(next_ids, positions, hidden_states.dtype())).normalised,
       head.state_norm(hidden_states).normalised},
      -1);
  const ResidualStream stream =
      run_layer(layer_count(), {pass.project({both}, head.projection)}, pass);
  return head.last(stream.base, stream.branch).normalised;
}

// Dividing before the projection touches far fewer numbers than dividing the logits.
Tensor Decoder::for_output(const Tensor& hidden_states) const {
  return times(hidden_states, 1 / logit_divisor_);
}

Tensor Decoder::attention_maps(size_t layer, const Tensor& x, ComposedPass& pass) const {
  return layers_[layer].front().attention_maps(x, pass);
}

}  // namespace ingot
