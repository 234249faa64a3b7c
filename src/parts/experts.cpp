
#include "model/part.h"
#include "ops/pointwise/pointwise.h"
#include "ops/project/project.h"

namespace ingot {
namespace {

class Experts final : public LayerPart {
 public:
  Experts(const ExpertsSpec& spec, const PartContext& context)
      : spec_(spec),
        router_(add_gate(context, "router", spec.count)),
        weights_{add_stack(context, "experts_gate.weight", spec.inner_width, context.width),
                 add_stack(context, "experts_up.weight", spec.inner_width, context.width),
                 add_stack(context, "experts_down.weight", context.width, spec.inner_width)} {
    weights_.scales = {add_scales(context, "experts_gate", weights_.gate),
                       add_scales(context, "experts_up", weights_.up),
                       add_scales(context, "experts_down", weights_.down)};
    place_together(weights_.widening());
    if (spec.shared_inner_width == 0) return;
    shared_ =
        make_part(DenseSpec{.inner_width = spec.shared_inner_width, .prefix = "shared_"}, context);
    for (const NamedTensor& parameter : shared_->named_parameters()) add(parameter);
    shared_router_ = add_gate(context, "shared_router", 1);
  }

  LayerOutput operator()(const LayerInput& input, Pass& pass) const override {
    const Tensor logits = reshape(pass.project(input, router_), {-1, spec_.count});
    const Choices choices = choose_experts(logits, spec_.chosen_count, spec_.normalises);
    if (spec_.balancing_weight != 0 && pass.takes_losses()) {
      pass.add_loss(balancing_loss(logits, choices) * spec_.balancing_weight);
    }
    LayerOutput routed = pass.mix_experts(input, choices, weights_);
    if (!shared_) return routed;

    const Tensor shared = pass.finish((*shared_)(input, pass));
    const Tensor share = pointwise(Function::sigmoid, pass.project(input, *shared_router_));
    return {pass.finish(routed) + share * shared};
  }

 private:
  /// Rounding its weights would change which experts are chosen.
  Linear add_gate(const PartContext& context, std::string_view name, int64_t count) {
    return add(Linear(
        context.source / name, context.width, count,
        {.bias = false, .standard_deviation = initial_deviation, .role = ParameterRole::exact}));
  }

  Tensor add_stack(const PartContext& context, std::string_view name, int64_t outputs,
                   int64_t inputs) {
    return add(context.source.get(name, {spec_.count, outputs, inputs}, {0, initial_deviation},
                                  ParameterRole::experts));
  }

  Tensor add_scales(const PartContext& context, std::string_view name, const Tensor& stack) {
    if (stack.dtype() != DType::fp8) return {};
    return add((context.source / name).get("weight_scales", {stack.size(0) * stack.size(1)}, {1}));
  }

  ExpertsSpec spec_;
  Linear router_;
  ExpertWeights weights_;
  std::shared_ptr<const LayerPart> shared_;
  std::optional<Linear> shared_router_;
};

}  // namespace

std::shared_ptr<const LayerPart> make_part(const ExpertsSpec& spec, const PartContext& context) {
  check_choices(spec.count, spec.chosen_count);
  return std::make_shared<Experts>(spec, context);
}

}  // namespace ingot
