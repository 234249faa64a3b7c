#include <cmath>

#include "model/distant_experts.h"
#include "model/part.h"
#include "ops/pointwise/pointwise.h"
#include "ops/project/project.h"

namespace ingot {
namespace {

class Experts final : public LayerPart {
 public:
  Experts(const ExpertsSpec& spec, const PartContext& context)
      : spec_(spec),
        router_(add_gate(context, "router", spec.count, spec.has_bias)),
        weights_(add_weights(context)) {
    place_together(std::span<const LinearWeights>(weights_.widening()).last(is_gated() ? 2 : 1));
    if (spec.has_choice_biases)
      choice_biases_ = add(context.untrained("choice.bias", spec.count, {}));
    if (spec.input_width > 0) {
      detour_ = {add(context.from_stream("experts_input", spec.input_width)),
                 add(context.to_stream("experts_output", spec.input_width))};
    }
    if (spec.input_norm) {
      NormSpec router_norm = *spec.input_norm;
      router_norm.name = "router_norm";
      own_norms_ = {add(StreamNorm(router_norm, context.source, context.width)),
                    add(StreamNorm(*spec.input_norm, context.source, context.width))};
      factors_ = add(context.source.get("experts.factors", {spec.count}, {1}));
    }
    if (!spec.shared) return;
    shared_ = make_part(*spec.shared, context);
    for (const NamedTensor& parameter : shared_->named_parameters()) add(parameter);
    if (spec.gates_shared) shared_router_ = add_gate(context, "shared_router", 1, false);
  }

  LayerOutput operator()(const LayerInput& input, Pass& pass) const override {
    LayerOutput routed = mix(input, choose(input, pass), pass);
    if (!shared_) return routed;

    const Tensor shared = pass.finish((*shared_)(input, pass));
    if (!shared_router_) return {pass.finish(routed) + shared};
    const Tensor share = pointwise(Function::sigmoid, pass.project(input, *shared_router_));
    return {pass.finish(routed) + share * shared};
  }

  bool is_split() const override { return true; }

 private:
  struct Detour {
    Linear there;
    Linear back;
  };

  struct OwnNorms {
    StreamNorm for_router;
    StreamNorm for_experts;
  };

  bool is_gated() const { return spec_.curve != ExpertCurve::squared_relu; }

  Tensor logits_of(const LayerInput& input, Pass& pass) const {
    if (!own_norms_) return pass.project(input, router_);
    return pass.project(pass.enter(own_norms_->for_router, {input.x}).second, router_) /
           std::sqrt(static_cast<float>(input.x.size(-1)));
  }

  Choices choose(const LayerInput& input, Pass& pass) const {
    const Tensor logits = reshape(logits_of(input, pass), {-1, spec_.count});
    if (spec_.sigmoid) {
      return choose_experts(logits, spec_.chosen_count, spec_.normalises, *spec_.sigmoid,
                            choice_biases_);
    }
    Choices choices = choose_experts(logits, spec_.chosen_count, spec_.normalises);
    if (spec_.balancing_weight != 0 && pass.takes_losses()) {
      pass.add_loss(balancing_loss(logits, choices) * spec_.balancing_weight);
    }
    if (factors_.defined()) {
      const Tensor factors = embedding(reshape(factors_, {-1, 1}), choices.experts);
      choices.weights = choices.weights * reshape(factors, choices.weights.shape());
    }
    return choices;
  }

  LayerOutput mix(const LayerInput& input, const Choices& choices, Pass& pass) const {
    const auto through_experts = [&](const LayerInput& rows) {
      if (weights_.up.device() == rows.x.device()) return pass.mix_experts(rows, choices, weights_);
      return mix_distant_experts(rows, choices, weights_, pass);
    };
    if (own_norms_) return through_experts(pass.enter(own_norms_->for_experts, {input.x}).second);
    if (!detour_) return through_experts(input);
    const Tensor narrow = contiguous(pass.project(input, detour_->there));
    return {pass.finish(through_experts({narrow})), &detour_->back};
  }

  /// Rounding its weights would change which experts are chosen.
  Linear add_gate(const PartContext& context, std::string_view name, int64_t count, bool has_bias) {
    return add(Linear(
        context.source / name, context.width, count,
        {.bias = has_bias, .standard_deviation = initial_deviation, .role = ParameterRole::exact}));
  }

  ExpertWeights add_weights(const PartContext& context) {
    const int64_t width = spec_.input_width > 0 ? spec_.input_width : context.width;
    // Every process has a share of each expert, so their loads do not depend on the routing.
    const Portion inner = context.share_of_columns(spec_.inner_width);
    const std::array names{"experts_gate", "experts_up", "experts_down"};
    const Shape widening{spec_.count, inner.total, width};
    const std::array shapes{widening, widening, Shape{spec_.count, width, inner.total}};
    const std::array splits{split_of({inner}, 1), split_of({inner}, 1), split_of({inner}, 2)};
    const size_t first = is_gated() ? 0 : 1;
    std::array<Tensor, 3> stacks;
    for (size_t i = first; i < stacks.size(); ++i) {
      stacks[i] = add(
          (context.source / names[i])
              .get("weight", shapes[i], {0, initial_deviation}, ParameterRole::experts, splits[i]));
    }
    ExpertWeights weights{
        .gate = stacks[0], .up = stacks[1], .down = stacks[2], .curve = spec_.curve};
    for (const size_t i : {1, 2})
      weights.changes[i] = add_change(context.source / names[i], shapes[i], splits[i]);
    if (is_gated() && weights.changes[1].defined()) {
      LowRank& change = weights.changes[0] = weights.changes[1];
      change.b = add((context.source / names[0])
                         .get("lora_b", {spec_.count, inner.total, change.b.size(2)}, {},
                              ParameterRole::exact, splits[0]));
    }
    for (size_t i = first; i < stacks.size(); ++i) {
      weights.scales[i] = add_scales(context, names[i], stacks[i]);
      if (!spec_.has_bias) continue;
      weights.biases[i] = add((context.source / names[i])
                                  .get("bias", {spec_.count, shapes[i][1]}, {},
                                       ParameterRole::exact, splits[i].of_bias(3)));
    }
    return weights;
  }

  Tensor add_scales(const PartContext& context, std::string_view name, const Tensor& stack) {
    if (stack.dtype() != DType::fp8) return {};
    return add((context.source / name).get("weight_scales", {stack.size(0) * stack.size(1)}, {1}));
  }

  ExpertsSpec spec_;
  Linear router_;
  ExpertWeights weights_;
  Tensor choice_biases_;
  std::optional<Detour> detour_;
  std::optional<OwnNorms> own_norms_;
  Tensor factors_;  // For each expert.
  std::shared_ptr<const LayerPart> shared_;
  std::optional<Linear> shared_router_;
};

}  // namespace

std::shared_ptr<const LayerPart> make_part(const ExpertsSpec& spec, const PartContext& context) {
  check_choices(spec.count, spec.chosen_count);
  if (spec.sigmoid) check_groups(spec.count, spec.chosen_count, *spec.sigmoid);
  return std::make_shared<Experts>(spec, context);
}

}  // namespace ingot
