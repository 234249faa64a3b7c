#include "ingot/model.h"

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "core/runtime.h"
#include "ingot/autograd.h"
#include "model/composed_pass.h"
#include "model/decoder.h"
#include "model/fused_pass.h"
#include "model/logit_chunks.h"
#include "model/split.h"
#include "model/spread.h"
#include "model/weight_store.h"
#include "ops/collective/peers.h"
#include "ops/fp8/products.h"
#include "ops/recompute/recompute.h"

namespace ingot {
namespace {

Tensor count_up(const Device& device, int64_t count) {
  std::vector<int32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return Tensor::from_ids(device, {count}, numbers);
}

/// A layer that is recomputed has only one input on the tape. So what it is handed becomes leaves,
/// whose gradients rejoin the tape along with that of `x`.
Handover cut_loose(Handover handover, Tensor& x) {
  const auto cut = [&](Tensor& handed) {
    if (!needs_gradient(handed)) return;
    const Tensor leaf = handed.detach().require_grad();
    const Tensor tied = x.detach();
    record(tied, {x, handed},
           [leaf](const Tensor& dy) { return Gradients{dy, take_gradient(leaf)}; });
    handed = leaf;
    x = tied;
  };
  cut(handover.layer_embeddings);
  for (auto& [site, heads] : handover.heads) std::ranges::for_each(heads, cut);
  return handover;
}

/// Each chunk of logits adds to the whole gradient of a trained weight, so a large GPU takes few.
size_t logit_chunk_bytes(const Tensor& weight) {
  constexpr size_t usual = size_t{512} << 20;
  const Device& device = weight.device();
  if (!needs_gradient(weight) || device.info().is_host || device.info().is_software ||
      device.runtime().options().memory_bytes > 0)
    return usual;
  return std::clamp(device.info().memory_bytes / 32, usual, 4 * usual);
}

void require_one_device(const Decoder& decoder, std::string_view what) {
  if (decoder.is_spread() || decoder.peers()) fail("{} needs a model that is on one device", what);
  decoder.require_whole(what);
}

/// Runs a layer again in the backward pass, whole or a branch at a time.
ResidualStream run_recomputed(const std::shared_ptr<const Decoder>& decoder, size_t layer,
                              ResidualStream stream, const Handover& handed,
                              const ComposedPass& blank, const std::shared_ptr<Offload>& offload) {
  // A branch on its own needs less memory, and does not repeat its last projection.
  const int64_t step = offload ? 1 : decoder->branch_count(layer);
  for (Range own{0, step}; own.begin < decoder->branch_count(layer);
       own = {own.end, own.end + step}) {
    Tensor x = stream.sum();
    const auto stage = [=, handover = cut_loose(handed, x)](const Tensor& before) {
      ComposedPass again = blank;
      again.handover = handover;
      return decoder->run_branches(layer, own, {before}, again).sum();
    };
    stream = {recompute(stage, x, offload)};
  }
  return stream;
}

/// The backward pass then tells the store when it comes to the layer that gave `stream`.
void mark_end_of_layer(ResidualStream& stream, const std::shared_ptr<WeightStore>& store,
                       size_t layer) {
  for (Tensor* part : {&stream.base, &stream.branch}) {
    if (!needs_gradient(*part)) continue;
    const Tensor marked = part->detach();
    record(marked, {*part}, [store, layer](const Tensor& dy) {
      store->reach(layer, true);
      return Gradients{dy};
    });
    *part = marked;
  }
}

}  // namespace

Model::Model(ModelConfig config, const ParameterSource& source, DType dtype)
    : config_(std::move(config)),
      dtype_(dtype),
      adapter_(source.adapter()),
      decoder_(std::make_shared<Decoder>(blueprint_of(config_), source)),
      counting_(count_up(decoder_->output_weight().device(), config_.context)) {
  for (const NamedTensor& parameter : decoder_->named_parameters()) add(parameter);
  if (!is_floating(dtype) || !device().info().supports(dtype)) {
    fail("{} cannot compute in {}. Use --dtype f32.", device().name(), to_string(dtype));
  }
}

Model Model::with_bank(std::shared_ptr<const AdapterBank> bank) const {
  Model model = *this;
  model.adapter_bank_ = std::move(bank);
  return model;
}

ForwardOptions Model::completed(const Tensor& ids, ForwardOptions options) const {
  if (ids.rank() != 2 || ids.element_count() == 0) {
    fail("model: ids must be [batch, time] and not empty, not {}", to_string(ids.shape()));
  }
  if (options.fp8_products) require_fp8_training(device(), dtype_);
  const TokenTraits& traits = options.traits;
  if (config_.extras.is_encoder && options.example_positions.defined() && !traits.reach.defined())
    fail("model: an encoder's packed examples need their reach");
  if (decoder_->peers() && (traits.reach.defined() || traits.rows.defined()))
    fail("a model that processes divide takes no pictures or sounds, and cannot be an encoder");
  if (ids.size(1) > config_.context && options.cache == nullptr &&
      !options.example_positions.defined()) {
    fail("the input has {} tokens and the model's context is {}", ids.size(1), config_.context);
  }
  if (!options.positions.defined()) options.positions = options.example_positions;
  if (!options.positions.defined()) options.positions = slice(counting_, 0, 0, ids.size(1));
  return options;
}

Tensor Model::run(const Tensor& ids, const ForwardOptions& given,
                  const std::shared_ptr<ExtraLosses>& losses) const {
  const ForwardOptions options = completed(ids, given);
  if (options.cache != nullptr) {
    FusedPass pass(*options.cache);
    pass.handover.traits = options.traits;
    ResidualStream stream{decoder_->start(ids, options.cache->dtype, pass)};
    return decoder_->finish(run_layers(decoder_, std::move(stream), pass, options));
  }

  if (options.dropout != 0 && !decoder_->store()) require_one_device(*decoder_, "dropout");
  if (decoder_->peers()) tell_of_pass(decoder_->peers(), ids, options);
  const Peers::Commitment commitment(decoder_->peers().get());
  ComposedPass pass(options, losses);
  ResidualStream stream{
      dropout(decoder_->start(ids, dtype_, pass), options.dropout, options.key.with_stream(0))};
  if (decoder_->is_spread())
    return decoder_->finish(run_layers(decoder_, std::move(stream), pass, options));
  const auto offload = options.offloads ? std::make_shared<Offload>() : nullptr;
  const std::shared_ptr<WeightStore>& store = decoder_->store();
  if (store) store->start_pass();
  for (size_t layer = 0; layer < decoder_->layer_count(); ++layer) {
    if (store) store->reach(layer, false);
    const bool is_kept = layer + options.kept_layers >= decoder_->layer_count();
    stream = !options.recompute || is_kept || decoder_->lends_heads(layer)
                 ? decoder_->run_layer(layer, std::move(stream), pass)
                 : run_recomputed(decoder_, layer, std::move(stream), pass.handover,
                                  ComposedPass(options, losses), offload);
    if (store) mark_end_of_layer(stream, store, layer);
  }
  return decoder_->finish(stream);
}

Tensor Model::operator()(const Tensor& ids, const ForwardOptions& options) const {
  return logits(hidden_states(ids, options));
}

Tensor Model::hidden_states(const Tensor& ids, const ForwardOptions& options) const {
  return run(ids, options, nullptr);
}

Tensor Model::loss(const Tensor& ids, const Tensor& targets, const ForwardOptions& options,
                   const CrossEntropyOptions& scoring) const {
  require_decoder(config_);
  const bool is_trained =
      scoring.reduction == LossReduction::mean &&
      std::ranges::any_of(named_parameters(), needs_gradient, &NamedTensor::tensor);
  const auto losses = is_trained ? std::make_shared<ExtraLosses>() : nullptr;
  const Tensor hidden = run(ids, options, losses);
  const auto logits_of = [model = *this](const Tensor& rows) { return model.logits(rows); };
  const Tensor loss =
      decoder_->logit_cap() == 0 && !decoder_->output_change().defined()
          ? linear_cross_entropy(decoder_->for_output(hidden), decoder_->output_weight(), targets,
                                 scoring, logit_chunk_bytes(decoder_->output_weight()))
          : chunked_cross_entropy(hidden, config_.vocabulary_size, logits_of, targets, scoring);
  return losses ? losses->added_to(loss) : loss;
}

Tensor Model::logits(const Tensor& hidden_states) const {
  require_decoder(config_);
  const Tensor x = decoder_->for_output(hidden_states);
  const Tensor& weight = decoder_->output_weight();
  if (const LowRank& change = decoder_->output_change(); change.defined())
    return capped(frozen_linear(x, weight, {}, change), decoder_->logit_cap());
  // `project` has the faster kernels for few rows, and no gradient.
  const bool is_inference = !needs_gradient(x) && !needs_gradient(weight) && x.rank() > 0 &&
                            x.size(-1) == config_.width && x.device() == device() &&
                            is_floating(x.dtype());
  return capped(is_inference ? project(x, std::array{LinearWeights{weight}}) : linear(x, weight),
                decoder_->logit_cap());
}

std::vector<Tensor> Model::layer_states(const Tensor& ids) const {
  require_one_device(*decoder_, "layer_states");
  const ForwardOptions options = completed(ids, {});
  ComposedPass pass(options);
  std::vector<Tensor> states{decoder_->start(ids, dtype_, pass)};
  for (size_t layer = 0; layer < decoder_->layer_count(); ++layer) {
    states.push_back(decoder_->run_layer(layer, {states.back()}, pass).sum());
  }
  return states;
}

Tensor Model::attention_maps(const Tensor& ids, int64_t layer) const {
  require_one_device(*decoder_, "attention_maps");
  if (layer < 0 || layer >= config_.layer_count) {
    fail("there is no layer {}; the model's are 0 to {}", layer, config_.layer_count - 1);
  }
  const ForwardOptions options = completed(ids, {});
  ComposedPass pass(options);
  Tensor x = decoder_->start(ids, dtype_, pass);
  for (int64_t before = 0; before < layer; ++before)
    x = decoder_->run_layer(before, {x}, pass).sum();
  Tensor maps = decoder_->attention_maps(layer, x, pass);
  if (!maps.defined())
    fail("layer {} mixes its tokens in another way, and has no attention", layer);
  return maps;
}

void Model::check_ids(std::span<const int32_t> ids) const {
  for (const int32_t id : ids) {
    if (id < 0 || id >= config_.vocabulary_size) {
      fail("token id {} is outside the model's vocabulary of {}", id, config_.vocabulary_size);
    }
  }
}

}  // namespace ingot
