#include "ingot/training_step.h"

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "core/runtime.h"
#include "ingot/ops.h"
#include "train/fields.h"
#include "train/memory_hint.h"
#include "train/objectives/mixture.h"
#include "train/updater.h"

namespace ingot {
namespace {

StepOptions validated(const StepOptions& options, const Model& model) {
  if (options.batch < 1 || options.context < 1 || options.accumulate < 1) {
    fail("the batch ({}), context ({}) and accumulation ({}) must each be at least 1",
         options.batch, options.context, options.accumulate);
  }
  if (options.context >
      model.config().context * objective_or_usual(options.objective)->texts_in_row()) {
    fail("a context of {} is longer than the model's {}. Use a smaller --context.", options.context,
         model.config().context);
  }
  if (model.trainable_parameters().empty()) {
    fail("the model has no trainable parameter. Load it with `trainable` set.");
  }
  return options;
}

}  // namespace

TrainingStep::TrainingStep(Model model, const StepOptions& options)
    : model_(std::move(model)),
      options_(validated(options, model_)),
      objective_(options.objective ? options.objective : usual_objective(model_)),
      updater_(std::make_shared<Updater>(model_, options)),
      random_(model_.device(), options.seed),
      fields_(make_fields(model_, {options.accumulate, options.batch, options.context}, options)),
      shares_(zeros(model_.device(), {options.accumulate})),
      results_(
          zeros(model_.device(), {result_capacity, 2 + std::ssize(objective_->measure_names())})),
      graph_(with_memory_hint(options, [&] {
        try {
          return Graph::capture(model_.device(), [&] { queue_step(); });
        } catch (...) {
          updater_->forget_gradients();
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
                                                .offloads = options_.offloads,
                                                .traits = fields.traits,
                                                .fp8_products = options_.fp8_products});
    if (std::ssize(own) + 1 != results_.size(1))
      fail("an objective must give its loss and each of its measures");
    means.resize(own.size());
    for (size_t i = 0; i < own.size(); ++i) {
      if (options_.accumulate > 1 || options_.group) own[i] = own[i] * part_of(shares_, index);
      if (i == 0) updater_->optimizer().scale_loss(own[i]).backward();
      means[i] = index == 0 ? own[i].detach() : means[i] + own[i].detach();
    }
    updater_->finish_backward(index + 1 == options_.accumulate);
  }
  Tensor row = means.size() == 1 ? reshape(means[0], {1, 1}) : side_by_side(means);
  updater_->update(row);

  const Tensor result =
      concatenate({row, reshape(updater_->optimizer().gradient_norm(), {1, 1})}, 1);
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
  updater_->optimizer().set_learning_rate(learning_rate);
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
  std::vector<NamedTensor> tensors = updater_->optimizer().state();
  for (NamedTensor& tensor : tensors) tensor.name.insert(0, "optimizer.");
  tensors.push_back({"random", random_.state()});
  return tensors;
}

size_t TrainingStep::memory_bytes() const {
  return graph_.memory_bytes() + updater_->memory_bytes() +
         size_of(DType::i32, random_.state().element_count());
}

}  // namespace ingot
