#include "ingot/optimizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <unordered_set>
#include <utility>

#include "ingot/autograd.h"
#include "ingot/ops.h"
#include "ops/optimize/optimize.h"
#include "ops/shared/checks.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

// High enough to lift small f16 gradients clear of zero. If it overflows them, it soon halves.
constexpr float initial_loss_scale = 65536;

std::vector<Tensor> check_parameters(std::vector<Tensor> parameters) {
  if (parameters.empty()) fail("an optimizer needs at least one parameter");
  std::unordered_set<const TapeNode*> seen;
  for (const Tensor& parameter : parameters) {
    require_same_device("optimizer", parameters[0], {parameter});
    if ((parameter.dtype() != DType::f32 && parameter.dtype() != DType::bf16) ||
        !parameter.is_contiguous()) {
      fail("an optimizer needs contiguous f32 or bf16 parameters, and got {} {}",
           to_string(parameter.dtype()), to_string(parameter.shape()));
    }
    if (parameter.requires_grad() && !seen.insert(parameter.tape_node().get()).second) {
      fail("an optimizer was given the same parameter of {} twice", to_string(parameter.shape()));
    }
  }
  return parameters;
}

}  // namespace

Optimizer::Optimizer(std::vector<Tensor> parameters, const Settings& settings)
    : parameters_(check_parameters(std::move(parameters))),
      settings_(settings),
      moments_(parameters_.size()) {
  for (const float beta : {settings.beta1, settings.beta2}) {
    if (!(beta >= 0 && beta < 1))
      fail("AdamW's betas must be at least 0 and below 1, got {}", beta);
  }
  std::array<float, optimize::control_size> values{};
  values[optimize::learning_rate] = settings.learning_rate;
  values[optimize::loss_scale] = settings.loss_scaling ? initial_loss_scale : 1;
  control_ = Tensor::from_floats(parameters_[0].device(), {optimize::control_size}, values);
  if (settings.state.moments != MomentType::f32 ||
      std::ranges::count(parameters_, DType::bf16, &Tensor::dtype) > 0)
    rounding_.emplace(control_.device(), ~settings.state.seed);  // Dropout may have the same seed.
}

void Optimizer::set_learning_rate(float learning_rate) const {
  control_entry(control_, optimize::learning_rate).write_floats({&learning_rate, 1});
}

Tensor Optimizer::scale_loss(const Tensor& loss) const {
  return settings_.loss_scaling ? loss * control_entry(control_, optimize::loss_scale) : loss;
}

Tensor Optimizer::gradient_norm() const { return control_entry(control_, optimize::gradient_norm); }

void Optimizer::step_in_turns(const Turns& turns) {
  const NoGrad no_grad;
  std::vector<Tensor> gradients;
  std::vector<Tensor> present;
  for (const Tensor& parameter : parameters_) {
    if (parameter.grad().defined()) present.push_back(contiguous(parameter.grad()));
    gradients.push_back(parameter.grad().defined() ? present.back() : Tensor());
    parameter.clear_grad();
  }
  if (present.empty() && !turns.total)
    fail("step: no parameter has a gradient. Call backward first.");
  optimize::prepare_step(control_, std::exchange(present, {}), settings_, turns.total);
  if (rounding_) key_ = rounding_->next();
  if (!turns.before) update(gradients);
  for (size_t i = 0; turns.before && i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    turns.before(i);
    std::vector<Tensor> one(gradients.size());
    std::swap(one[i], gradients[i]);
    update(one);
  }
  key_ = {};
}

std::vector<NamedTensor> Optimizer::state() const {
  std::vector<NamedTensor> all{{"control", control_}};
  all.insert(all.end(), numbered_moments_.begin(), numbered_moments_.end());
  if (rounding_) all.push_back({"rounding", rounding_->state()});
  return all;
}

std::vector<Tensor> Optimizer::make_moments() const {
  std::vector<Tensor> moments;
  moments.reserve(parameters_.size());
  for (const Tensor& parameter : parameters_) {
    moments.push_back(zeros(parameter.device(), parameter.shape()));
  }
  return moments;
}

void Optimizer::add_zeros(size_t parameter, std::string_view kind, Shape shape, DType dtype) {
  const Device& device = control_.device();
  const bool is_here = parameters_[parameter].view().present() && !settings_.state.is_elsewhere;
  const Tensor tensor = is_here ? zeros(device, std::move(shape), dtype)
                                : Tensor(View::outline(device, std::move(shape), dtype));
  moments_[parameter].push_back({std::string(kind), tensor});
  numbered_moments_.push_back({fmt::format("{}.{}", kind, parameter), tensor});
}

void Optimizer::add_moment(size_t parameter, std::string_view kind, bool may_be_coded) {
  const Tensor& weights = parameters_.at(parameter);
  const MomentType type = weights.rank() >= 2 ? settings_.state.moments : MomentType::f32;
  if (type == MomentType::q8 && may_be_coded) {
    const int64_t block_count = divide_up(weights.element_count(), optimize::code_block);
    if (moments_[parameter].empty()) add_zeros(parameter, "scales", {block_count}, DType::i32);
    return add_zeros(parameter, kind, {block_count, optimize::code_block / 4}, DType::i32);
  }
  if (type != MomentType::f32 && !weights.device().info().supports(DType::bf16))
    fail("{} cannot store moments in bf16", weights.device().name());
  add_zeros(parameter, kind, weights.shape(), type == MomentType::f32 ? DType::f32 : DType::bf16);
}

Tensor Optimizer::moment(size_t parameter, std::string_view kind) const {
  const auto found = std::ranges::find(moments_[parameter], kind, &NamedTensor::name);
  return found != moments_[parameter].end() ? found->tensor : Tensor();
}

RandomKey Optimizer::rounding_of(size_t parameter) const {
  return key_.with_stream(static_cast<uint32_t>(parameter));
}

void Optimizer::update_by_adamw(const std::vector<Tensor>& gradients, size_t first,
                                const AdamWOptions& options) const {
  std::vector<optimize::AdamWTensors> tensors;
  for (size_t i = first; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    tensors.push_back({parameters_[i], gradients[i], moment(i, "mean"), moment(i, "variance"),
                       moment(i, "scales"), rounding_of(i)});
  }
  optimize::adamw_update(control_, tensors, options);
}

AdamW::AdamW(std::vector<Tensor> parameters, const AdamWOptions& options)
    : Optimizer(std::move(parameters), {.learning_rate = options.learning_rate,
                                        .max_gradient_norm = options.max_gradient_norm,
                                        .loss_scaling = options.loss_scaling,
                                        .beta1 = options.beta1,
                                        .beta2 = options.beta2,
                                        .state = options.state}),
      options_(options) {
  for (const char* kind : {"mean", "variance"}) {
    for (size_t i = 0; i < this->parameters().size(); ++i) add_moment(i, kind, true);
  }
}

void AdamW::update(const std::vector<Tensor>& gradients) {
  update_by_adamw(gradients, 0, options_);
}

Sgd::Sgd(std::vector<Tensor> parameters, const SgdOptions& options)
    : Optimizer(std::move(parameters), {.learning_rate = options.learning_rate,
                                        .max_gradient_norm = options.max_gradient_norm,
                                        .loss_scaling = options.loss_scaling,
                                        .state = options.state}),
      options_(options) {
  for (size_t i = 0; options.momentum != 0 && i < this->parameters().size(); ++i)
    add_moment(i, "velocity");
}

void Sgd::update(const std::vector<Tensor>& gradients) {
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    optimize::sgd_update(control(), parameters()[i], gradients[i], moment(i, "velocity"), options_,
                         rounding_of(i));
  }
}

}  // namespace ingot
