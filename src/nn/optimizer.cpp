#include "ingot/optimizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <unordered_set>

#include "ingot/autograd.h"
#include "ingot/ops.h"
#include "ops/optimize/optimize.h"
#include "ops/shared/checks.h"

namespace ingot {
namespace {

// High enough to lift small f16 gradients clear of zero. If it overflows them, it soon halves.
constexpr float initial_loss_scale = 65536;

std::vector<Tensor> check_parameters(std::vector<Tensor> parameters) {
  if (parameters.empty()) fail("an optimizer needs at least one parameter");
  std::unordered_set<const TapeNode*> seen;
  for (const Tensor& parameter : parameters) {
    require_same_device("optimizer", parameters[0], {parameter});
    if (parameter.dtype() != DType::f32 || !parameter.is_contiguous()) {
      fail("an optimizer needs contiguous f32 parameters, and got {} {}",
           to_string(parameter.dtype()), to_string(parameter.shape()));
    }
    if (parameter.requires_grad() && !seen.insert(parameter.tape_node().get()).second) {
      fail("an optimizer was given the same parameter of {} twice", to_string(parameter.shape()));
    }
  }
  return parameters;
}

void append_named(std::vector<NamedTensor>& state, const char* prefix,
                  const std::vector<Tensor>& tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    state.push_back({fmt::format("{}.{}", prefix, i), tensors[i]});
  }
}

}  // namespace

Optimizer::Optimizer(std::vector<Tensor> parameters, const Settings& settings)
    : parameters_(check_parameters(std::move(parameters))), settings_(settings) {
  for (const float beta : {settings.beta1, settings.beta2}) {
    if (!(beta >= 0 && beta < 1))
      fail("AdamW's betas must be at least 0 and below 1, got {}", beta);
  }
  std::array<float, optimize::control_size> values{};
  values[optimize::learning_rate] = settings.learning_rate;
  values[optimize::loss_scale] = settings.loss_scaling ? initial_loss_scale : 1;
  control_ = Tensor::from_floats(parameters_[0].device(), {optimize::control_size}, values);
}

void Optimizer::set_learning_rate(float learning_rate) const {
  control_entry(control_, optimize::learning_rate).write_floats({&learning_rate, 1});
}

Tensor Optimizer::scale_loss(const Tensor& loss) const {
  return settings_.loss_scaling ? loss * control_entry(control_, optimize::loss_scale) : loss;
}

Tensor Optimizer::gradient_norm() const { return control_entry(control_, optimize::gradient_norm); }

void Optimizer::step() {
  const NoGrad no_grad;
  std::vector<Tensor> gradients;
  std::vector<Tensor> present;
  for (const Tensor& parameter : parameters_) {
    if (parameter.grad().defined()) present.push_back(contiguous(parameter.grad()));
    gradients.push_back(parameter.grad().defined() ? present.back() : Tensor());
    parameter.clear_grad();
  }
  if (present.empty()) fail("step: no parameter has a gradient. Call backward first.");
  optimize::prepare_step(control_, present, settings_);
  update(gradients);
}

std::vector<NamedTensor> Optimizer::state() const { return {{"control", control_}}; }

std::vector<Tensor> Optimizer::make_moments() const {
  std::vector<Tensor> moments;
  moments.reserve(parameters_.size());
  for (const Tensor& parameter : parameters_) {
    moments.push_back(zeros(parameter.device(), parameter.shape()));
  }
  return moments;
}

AdamW::AdamW(std::vector<Tensor> parameters, const AdamWOptions& options)
    : Optimizer(std::move(parameters), {.learning_rate = options.learning_rate,
                                        .max_gradient_norm = options.max_gradient_norm,
                                        .loss_scaling = options.loss_scaling,
                                        .beta1 = options.beta1,
                                        .beta2 = options.beta2}),
      options_(options),
      means_(make_moments()),
      variances_(make_moments()) {}

void AdamW::update(const std::vector<Tensor>& gradients) {
  std::vector<optimize::AdamWTensors> tensors;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    tensors.push_back({parameters()[i], gradients[i], means_[i], variances_[i]});
  }
  optimize::adamw_update(control(), tensors, options_);
}

std::vector<NamedTensor> AdamW::state() const {
  std::vector<NamedTensor> state = Optimizer::state();
  append_named(state, "mean", means_);
  append_named(state, "variance", variances_);
  return state;
}

Sgd::Sgd(std::vector<Tensor> parameters, const SgdOptions& options)
    : Optimizer(std::move(parameters), {.learning_rate = options.learning_rate,
                                        .max_gradient_norm = options.max_gradient_norm,
                                        .loss_scaling = options.loss_scaling}),
      options_(options),
      velocities_(options.momentum != 0 ? make_moments() : std::vector<Tensor>{}) {}

void Sgd::update(const std::vector<Tensor>& gradients) {
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    optimize::sgd_update(control(), parameters()[i], gradients[i],
                         velocities_.empty() ? Tensor() : velocities_[i], options_);
  }
}

std::vector<NamedTensor> Sgd::state() const {
  std::vector<NamedTensor> state = Optimizer::state();
  append_named(state, "velocity", velocities_);
  return state;
}

}  // namespace ingot
