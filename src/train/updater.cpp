#include "train/updater.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "core/error.h"
#include "ingot/muon.h"
#include "model/decoder.h"
#include "model/placement.h"
#include "train/sum_gradients.h"
#include "train/training_need.h"

namespace ingot {
namespace {

bool suits_muon(const NamedTensor& it) {
  return it.name.starts_with("blocks.") &&
         (it.tensor.rank() == 2 || (it.tensor.rank() == 3 && is_of_experts(it.name))) &&
         !(it.name.ends_with(".bias") && is_of_experts(it.name));
}

/// The first `matrix_count` are Muon's.
std::unique_ptr<Optimizer> make_optimizer(std::vector<Tensor> tensors, ptrdiff_t matrix_count,
                                          const StepOptions& options, DType dtype,
                                          const StateOptions& state) {
  const bool loss_scaling = dtype == DType::f16;
  if (options.optimizer == OptimizerKind::sgd) {
    return std::make_unique<Sgd>(std::move(tensors),
                                 SgdOptions{.momentum = options.beta1,
                                            .weight_decay = options.weight_decay,
                                            .max_gradient_norm = options.max_gradient_norm,
                                            .loss_scaling = loss_scaling,
                                            .state = state});
  }
  const AdamWOptions adamw{.beta1 = options.beta1,
                           .beta2 = options.beta2,
                           .weight_decay = options.weight_decay,
                           .max_gradient_norm = options.max_gradient_norm,
                           .loss_scaling = loss_scaling,
                           .state = state};
  if (options.optimizer == OptimizerKind::adamw)
    return std::make_unique<AdamW>(std::move(tensors), adamw);
  const auto middle = tensors.begin() + matrix_count;
  return std::make_unique<Muon>(std::vector(tensors.begin(), middle),
                                std::vector(middle, tensors.end()),
                                MuonOptions{.adamw = adamw, .dtype = dtype});
}

Holding holding_of(const NamedTensor& parameter, const WeightStore* store) {
  const Holding* pieces = store != nullptr ? store->find(parameter.name) : nullptr;
  return pieces != nullptr ? *pieces : Holding{parameter.name, {{parameter.tensor}}};
}

size_t bytes_here(const Tensor& x) {
  return x.view().present() ? size_of(x.dtype(), x.element_count()) : 0;
}

/// The stay on the device of those tensors of a piece that live in the host's memory.
struct Visit {
  std::vector<Held> guests;

  void start_arriving() const {
    for (const auto& [tensor, owner, home] : guests) {
      tensor.move_to(View::allocate(tensor.device(), tensor.shape(), tensor.dtype()));
      home->start_restoring(tensor.view());
    }
  }

  void wait() const {
    for (const Held& it : guests) it.home->finish(it.tensor.view());
  }

  void start_leaving() const {
    for (const Held& it : guests) it.home->start_saving(it.tensor.view());
  }

  void end() const {
    wait();
    for (const auto& [tensor, owner, home] : guests)
      tensor.move_to(View::outline(tensor.device(), tensor.shape(), tensor.dtype()));
  }
};

}  // namespace

Updater::Updater(const Model& model, const StepOptions& options)
    : model_(model), options_(options), store_(model.decoder().store().get()) {
  const Storage storage = store_ != nullptr ? store_->storage() : Storage();
  if (store_ != nullptr && storage.group != options.group)
    fail("a model that is sharded or streamed needs its storage's group for its steps");

  std::vector<NamedTensor> parameters = model.trainable_parameters();
  const auto others = std::ranges::stable_partition(parameters, [&](const NamedTensor& it) {
    return options.optimizer == OptimizerKind::muon && suits_muon(it);
  });
  std::for_each(parameters.begin(), others.begin(), [&](const auto& it) { add_pieces(it); });
  const ptrdiff_t matrix_count = std::ssize(pieces_);
  for (const NamedTensor& it : others) add_pieces(it);

  const bool streams = storage.streaming != Streaming::nothing;
  std::vector<Tensor> tensors;
  double need_bytes = 0;
  for (const Piece& piece : pieces_) {
    const Tensor& it = tensors.emplace_back(piece.weights.tensor);
    if (!it.view().present()) continue;
    need_bytes += static_cast<double>(bytes_here(it));  // Its gradient.
    if (!streams) need_bytes += moment_bytes(options) * static_cast<double>(it.element_count());
  }
  model.device().runtime().require_room(static_cast<size_t>(need_bytes));
  optimizer_ = make_optimizer(std::move(tensors), matrix_count, options, model.dtype(),
                              {options.moments, options.seed, streams});

  for (size_t i = 0; i < pieces_.size(); ++i) {
    const int owner = pieces_[i].weights.owner;
    const bool has_home = streams && owner == options.share().index;
    for (const auto& [kind, tensor] : optimizer_->moments_of(i))
      pieces_[i].moments.push_back(
          {tensor, owner, has_home ? std::make_shared<HostCopy>(true) : nullptr});
  }
}

void Updater::add_pieces(const NamedTensor& parameter) {
  for (const Held& part : weights_.emplace_back(holding_of(parameter, store_)).parts)
    pieces_.push_back({weights_.size() - 1, part});
}

void Updater::finish_backward(bool is_last) const {
  if (store_ != nullptr) store_->finish_backward(is_last);
}

void Updater::update(const Tensor& results) {
  if (store_ == nullptr) {
    if (options_.group) {
      std::vector<Tensor> tensors = model_.parameters();
      std::erase_if(tensors, std::not_fn(&Tensor::requires_grad));
      sum_gradients(options_.group, results, tensors, options_.bucket_bytes);
    }
    return optimizer_->step();
  }
  store_->sum(results);
  const Optimizer::Turns sums{.total = [this](const Tensor& squares) { store_->sum(squares); }};
  store_->storage().streaming == Streaming::nothing ? optimizer_->step_in_turns(sums)
                                                    : update_in_turns(sums);
  store_->refresh();
}

// While one piece is updated, the one before it leaves and the next arrives.
void Updater::update_in_turns(const Optimizer::Turns& sums) {
  std::vector<Visit> visits(2);
  for (const Piece& piece : pieces_) {
    if (!piece.weights.tensor.grad().defined()) continue;
    std::vector<Held>& guests = visits.emplace_back(piece.moments).guests;
    if (piece.weights.home) guests.push_back(piece.weights);
  }
  visits.resize(visits.size() + 3);

  size_t turn = 2;
  visits[turn].start_arriving();
  const auto next_turn = [&](size_t /*piece*/) {
    visits[turn - 2].end();
    visits[turn + 1].start_arriving();
    visits[turn - 1].start_leaving();
    visits[turn++].wait();
  };
  optimizer_->step_in_turns({sums.total, next_turn});
  next_turn(0);
  next_turn(0);
}

void Updater::forget_gradients() const {
  for (const Tensor& parameter : model_.parameters()) parameter.clear_grad();
  if (store_ != nullptr) store_->forget_pass();
}

std::vector<SavedTensor> Updater::saved() const {
  std::vector<SavedTensor> all;
  const auto add = [&](const std::string& name, const std::string& first_name, const Held& part) {
    auto found = std::ranges::find(all, first_name, &SavedTensor::first_name);
    if (found == all.end()) found = all.insert(found, {{name}, first_name});
    found->holding.parts.push_back(part);
  };
  for (const auto& [name, tensor] : optimizer_->state()) {
    if (name.find('.') == std::string::npos)
      add("optimizer." + name, "optimizer." + name, {tensor});
  }
  for (size_t i = 0; i < pieces_.size(); ++i) {
    const auto& [whole, weights, moments] = pieces_[i];
    const std::string& name = weights_[whole].name;
    add("model." + name, "model." + name, weights);
    for (size_t j = 0; j < moments.size(); ++j) {
      const std::string& kind = optimizer_->moments_of(i)[j].name;
      add(fmt::format("optimizer.{}.{}", kind, name), fmt::format("optimizer.{}.{}", kind, whole),
          moments[j]);
    }
  }
  return all;
}

size_t Updater::memory_bytes() const {
  size_t total = store_ != nullptr ? store_->memory_bytes() : 0;
  for (const auto& [name, tensor] : model_.named_parameters()) {
    if (store_ == nullptr || !tensor.requires_grad()) total += bytes_here(tensor);
  }
  for (const auto& [name, tensor] : optimizer_->state()) total += bytes_here(tensor);
  return total;
}

std::vector<Holding> holdings_of(const Model& model, const std::vector<NamedTensor>& parameters) {
  std::vector<Holding> all;
  all.reserve(parameters.size());
  for (const NamedTensor& it : parameters)
    all.push_back(holding_of(it, model.decoder().store().get()));
  return all;
}

}  // namespace ingot
