#include "ingot/training_step.h"

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "core/runtime.h"
#include "ingot/muon.h"
#include "ingot/ops.h"
#include "train/fields.h"
#include "train/memory_hint.h"
#include "train/sum_gradients.h"

namespace ingot {
namespace {

StepOptions validated(const StepOptions& options, const Model& model) {
  if (options.batch < 1 || options.context < 1 || options.accumulate < 1) {
    fail("the batch ({}), context ({}) and accumulation ({}) must each be at least 1",
         options.batch, options.context, options.accumulate);
  }
  if (options.context > model.config().context) {
    fail("a context of {} is longer than the model's {}. Use a smaller --context.", options.context,
         model.config().context);
  }
  if (model.trainable_parameters().empty()) {
    fail("the model has no trainable parameter. Load it with `trainable` set.");
  }
  return options;
}

std::vector<Tensor> trainable_tensors(const Model& model) {
  std::vector<Tensor> tensors = model.parameters();
  std::erase_if(tensors, [](const Tensor& tensor) { return !tensor.requires_grad(); });
  return tensors;
}

std::unique_ptr<Optimizer> make_muon(const Model& model, const AdamWOptions& adamw) {
  std::vector<Tensor> matrices;
  std::vector<Tensor> others;
  for (const auto& [name, tensor] : model.trainable_parameters()) {
    (name.starts_with("blocks.") && tensor.rank() == 2 ? matrices : others).push_back(tensor);
  }
  return std::make_unique<Muon>(matrices, others,
                                MuonOptions{.adamw = adamw, .dtype = model.dtype()});
}

std::unique_ptr<Optimizer> make_optimizer(const Model& model, const StepOptions& options) {
  // Each weight has a gradient and at least one moment.
  const int copy_count = options.optimizer == OptimizerKind::adamw ? 3 : 2;
  size_t need_bytes = 0;
  for (const Tensor& it : trainable_tensors(model))
    need_bytes += copy_count * size_of(DType::f32, it.element_count());
  model.device().runtime().require_room(need_bytes);

  const bool loss_scaling = model.dtype() == DType::f16;
  if (options.optimizer == OptimizerKind::sgd) {
    return std::make_unique<Sgd>(trainable_tensors(model),
                                 SgdOptions{.momentum = options.beta1,
                                            .weight_decay = options.weight_decay,
                                            .max_gradient_norm = options.max_gradient_norm,
                                            .loss_scaling = loss_scaling});
  }
  const AdamWOptions adamw{.beta1 = options.beta1,
                           .beta2 = options.beta2,
                           .weight_decay = options.weight_decay,
                           .max_gradient_norm = options.max_gradient_norm,
                           .loss_scaling = loss_scaling};
  if (options.optimizer == OptimizerKind::muon) return make_muon(model, adamw);
  return std::make_unique<AdamW>(trainable_tensors(model), adamw);
}

}  // namespace

TrainingStep::TrainingStep(Model model, const StepOptions& options)
    : model_(std::move(model)),
      options_(validated(options, model_)),
      objective_(objective_or_usual(options.objective)),
      optimizer_(make_optimizer(model_, options)),
      random_(model_.device(), options.seed),
      fields_(make_fields(model_.device(), {options.accumulate, options.batch, options.context},
                          options.packed, options.objective != nullptr)),
      shares_(zeros(model_.device(), {options.accumulate})),
      results_(
          zeros(model_.device(), {result_capacity, 2 + std::ssize(objective_->measure_names())})),
      graph_(with_memory_hint(options, [&] {
        try {
          return Graph::capture(model_.device(), [&] { queue_step(); });
        } catch (...) {
          // Gradients made during a failed capture have no memory behind them.
          for (const Tensor& parameter : model_.parameters()) parameter.clear_grad();
          throw;
        }
      })) {}

/// Every process draws the keys of all, so that their generators stay alike and several processes
/// drop what one would with as many times the accumulation.
std::vector<RandomKey> TrainingStep::draw_keys() const {
  std::vector<RandomKey> keys(options_.accumulate);
  if (options_.dropout == 0) return keys;
  const Share share = options_.share();
  for (int rank = 0; rank < share.count; ++rank) {
    for (RandomKey& key : keys) {
      const RandomKey drawn = random_.next();
      if (rank == share.index) key = drawn;
    }
  }
  return keys;
}

void TrainingStep::queue_step() {
  model_.device().runtime().pack_tightly();
  const std::vector<RandomKey> keys = draw_keys();
  std::vector<Tensor> means;
  for (int64_t index = 0; index < options_.accumulate; ++index) {
    const Fields fields = part_of(fields_, index);
    std::vector<Tensor> own = objective_->loss(model_, fields,
                                               {.dropout = options_.dropout,
                                                .key = keys[index],
                                                .example_positions = fields.positions,
                                                .recompute = options_.recompute,
                                                .kept_layers = options_.kept_layers,
                                                .offloads = options_.offloads});
    if (std::ssize(own) + 1 != results_.size(1))
      fail("an objective must give its loss and each of its measures");
    means.resize(own.size());
    for (size_t i = 0; i < own.size(); ++i) {
      if (options_.accumulate > 1 || options_.group) own[i] = own[i] * part_of(shares_, index);
      if (i == 0) optimizer_->scale_loss(own[i]).backward();
      means[i] = index == 0 ? own[i].detach() : means[i] + own[i].detach();
    }
  }
  Tensor row = means.size() == 1 ? reshape(means[0], {1, 1}) : side_by_side(means);
  if (options_.group)
    sum_gradients(options_.group, row, trainable_tensors(model_), options_.bucket_bytes);
  optimizer_->step();

  const Tensor result = concatenate({row, reshape(optimizer_->gradient_norm(), {1, 1})}, 1);
  copy_into(results_, concatenate({slice(results_, 0, 1, result_capacity), result}, 0));
}

void TrainingStep::write_shares(const Batch& batch) {
  const auto batch_tokens = static_cast<size_t>(options_.batch * options_.context);
  std::vector<float> shares(options_.accumulate);
  for (size_t i = 0; i < shares.size(); ++i)
    shares[i] =
        static_cast<float>(objective_->count(batch, i * batch_tokens, (i + 1) * batch_tokens));
  double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  if (options_.group) options_.group->sum(std::span(&total, 1));
  for (float& share : shares) share = static_cast<float>(share / std::max(total, 1.0));

  if (shares == written_shares_) return;
  shares_.write_floats(shares);
  written_shares_ = std::move(shares);
}

void TrainingStep::run(const Batch& batch, float learning_rate) {
  if (std::ssize(batch.inputs) != options_.token_count() ||
      batch.targets.size() != batch.inputs.size()) {
    fail("a step takes {} tokens, but the batch has {} inputs and {} targets",
         options_.token_count(), batch.inputs.size(), batch.targets.size());
  }
  if (batch.positions.size() != (options_.packed ? batch.inputs.size() : 0)) {
    fail("the batch has {} positions, and the step is {}packed", batch.positions.size(),
         options_.packed ? "" : "not ");
  }
  write_fields(model_, batch, fields_);
  write_shares(batch);
  optimizer_->set_learning_rate(learning_rate);
  graph_.replay();
  ++untaken_count_;
}

std::vector<StepResult> TrainingStep::take_results() {
  const std::vector<float> values = results_.to_floats();
  std::vector<StepResult> results;
  measure_sums_.assign(results_.size(1) - 2, 0);
  for (int64_t row = std::max<int64_t>(result_capacity - untaken_count_, 0); row < result_capacity;
       ++row) {
    const auto own = std::span(values).subspan(row * results_.size(1), results_.size(1));
    results.push_back({own.front(), own.back()});
    for (size_t i = 0; i < measure_sums_.size(); ++i) measure_sums_[i] += own[i + 1];
  }
  untaken_count_ = 0;
  return results;
}

std::vector<NamedTensor> TrainingStep::state() const {
  std::vector<NamedTensor> tensors = optimizer_->state();
  for (NamedTensor& tensor : tensors) tensor.name.insert(0, "optimizer.");
  tensors.push_back({"random", random_.state()});
  return tensors;
}

size_t TrainingStep::memory_bytes() const {
  size_t total = graph_.memory_bytes();
  for (const auto& tensors : {model_.named_parameters(), state()}) {
    for (const auto& [name, tensor] : tensors) {
      total += size_of(tensor.dtype(), tensor.element_count());
    }
  }
  return total;
}

}  // namespace ingot
