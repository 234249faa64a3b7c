#include "ops/experts/experts.h"

#include "ingot/autograd.h"
#include "ingot/gated.h"
#include "kernels/expert_rows.h"
#include "kernels/routing.h"
#include "ops/matmul/grouped.h"
#include "ops/pointwise/pointwise.h"
#include "ops/quantized/integer_product.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

/// Between `[rows, width]` and the same rows sorted by expert, once for each choice.
struct Journey {
  Shape choices;  ///< `[rows, choices]`, as are the places and weights. Either may be absent.
  View places;
  View weights = {};
  View sum = {};  ///< What `collect` adds to, if it is present.

  kernels::Traffic traffic_of(const Part& part, int64_t width) const {
    return {.row_count = u32(part[0].size()),
            .choice_count = u32(choices[1]),
            .width = u32(width),
            .first_choice = u32(part[0].begin * choices[1]),
            .first_bound = u32(part[1].begin),
            .bound_count = u32(part[1].size()),
            .has_places = places.present(),
            .has_weights = weights.present(),
            .accumulates = sum.present() || part[1].begin > 0};
  }

  Tensor spread(const View& x) const {
    const int64_t width = x.shape[1];
    const View sorted = View::allocate(x.device, {element_count(choices), width}, x.dtype);
    launch_in_parts(x.device, {choices[0], sorted.shape[0]}, [&](const Part& part) {
      return starting_early(
          plan(x.device, kernels::spread_to_experts,
               {traffic_of(part, width), places.slice(0, part[0]), weights.slice(0, part[0]),
                x.slice(0, part[0]), sorted.slice(0, part[1])},
               groups_for_packs(part[0].size(), width)));
    });
    return Tensor(sorted);
  }

  Tensor collect(const View& sorted) const {
    const int64_t width = sorted.shape[1];
    const View y =
        sum.present() ? sum : View::allocate(sorted.device, {choices[0], width}, sorted.dtype);
    launch_in_parts(y.device, {choices[0], sorted.shape[0]}, [&](const Part& part) {
      return starting_early(
          plan(y.device, kernels::collect_from_experts,
               {traffic_of(part, width), places.slice(0, part[0]), weights.slice(0, part[0]),
                sorted.slice(0, part[1]), y.slice(0, part[0])},
               groups_for_packs(part[0].size(), width)));
    });
    return Tensor(y);
  }
};

/// The dot product of each row of `dy` with each of the results that went into it.
Tensor weight_gradient(const Journey& journey, const View& results, const View& dy) {
  const Tensor products = Journey{journey.choices, journey.places}.spread(dy) * Tensor(results);
  const Shape singly{results.shape[0], 1};
  const Journey back{singly, journey.places.present() ? journey.places.reshape(singly) : View{}};
  return reshape(back.collect(cast(sum(products, 1, true), DType::f32).view()), journey.choices);
}

/// One stack, or SwiGLU of two. Absent unless a fused kernel takes them.
Tensor try_fused_groups(const Tensor& x, std::span<const LinearWeights> stacks,
                        const Tensor& bounds, bool clamps = false) {
  const auto is_trained = [](const LinearWeights& stack) {
    return needs_gradient(stack.weight) || needs_gradient(stack.bias);
  };
  if (needs_gradient(x) || std::ranges::any_of(stacks, is_trained) ||
      !can_project_groups(x, stacks, bounds, clamps)) {
    return {};
  }
  return project_groups(x, stacks, bounds, clamps);
}

Tensor through_unbiased(const Tensor& x, LinearWeights stack, const Tensor& bounds) {
  stack.bias = {};
  const Tensor y = try_fused_groups(x, {&stack, 1}, bounds);
  return y.defined() ? y : grouped_linear(x, stack.weight, bounds);
}

/// `spread`, with its gradient.
Tensor sorted_by_expert(const Tensor& x, const Journey& journey) {
  Tensor sorted = journey.spread(as_rows(x));
  record(sorted, {x},
         [journey](const Tensor& dy) { return Gradients{journey.collect(as_rows(dy))}; });
  return sorted;
}

/// What the down projection takes. `through` takes the rows through one stack, with its biases.
template <typename Through>
Tensor through_curve(const ExpertWeights& weights, const Through& through) {
  const Tensor up = through(weights.widening()[1]);
  if (weights.curve == ExpertCurve::squared_relu) return relu(up) * up;
  const Tensor gate = through(weights.widening()[0]);
  if (weights.curve == ExpertCurve::swiglu) return swiglu(gate, up);
  if (weights.curve == ExpertCurve::geglu) return gelu_tanh(gate) * up;
  return pointwise(Function::clamped_gate, gate) * pointwise(Function::clamped_up, up);
}

}  // namespace

Tensor try_chosen_experts(const Tensor& x, const Tensor& experts, const ExpertWeights& weights,
                          ProjectOptions options) {
  const std::array stacks = weights.widening();
  const auto widening = std::span(stacks).last(weights.gate.defined() ? 2 : 1);
  if (!can_project_chosen(x, widening, options.norm_weight) ||
      !can_project_chosen(x, weights.narrowing())) {
    return {};
  }
  options.gated = weights.has_swiglu();
  options.clamps = weights.clamps();
  const Tensor inner = options.gated ? project_chosen(x, widening, experts, options)
                                     : through_curve(weights, [&](const LinearWeights& stack) {
                                         return project_chosen(x, {&stack, 1}, experts, options);
                                       });
  return project_chosen(inner, weights.narrowing(), experts);
}

Tensor collect_rows(const Tensor& results, const Tensor& weights, const Tensor& places) {
  const Journey journey{weights.shape(), places.defined() ? places.view() : View{},
                        as_rows(weights)};
  const View sorted = as_rows(results);
  Tensor y = journey.collect(sorted);
  record(y, {results, weights}, [journey, sorted](const Tensor& dy) {
    const View upstream = as_rows(dy);
    return Gradients{journey.spread(upstream), weight_gradient(journey, sorted, upstream)};
  });
  return y;
}

Tensor add_collected_rows(const Tensor& sum, const Tensor& results, const Tensor& weights) {
  const Journey journey{weights.shape(), {}, as_rows(weights), as_rows(sum)};
  return reshape(journey.collect(as_rows(results)), sum.shape());
}

Tensor mix_experts(const Tensor& x, const Choices& choices, const ExpertWeights& weights) {
  require_floating("mix_experts", x);
  if (x.rank() != 2 || x.size(0) != choices.experts.size(0)) {
    fail("mix_experts: {} are not the rows that made the choices {}", to_string(x.shape()),
         to_string(choices.experts.shape()));
  }
  const Device& device = x.device();
#ifndef __EMSCRIPTEN__  // The browser's build has no CPU kernels.
  if (device.info().is_host && weights.curve == ExpertCurve::swiglu &&
      !weights.biases[0].defined() && weights.gate.dtype() == weights.up.dtype() &&
      is_quantized(weights.up.dtype()) && is_quantized(weights.down.dtype()) &&
      !needs_gradient(x) && !needs_gradient(choices.weights)) {
    return Tensor(
        queue_integer_mixture(as_rows(x), as_rows(choices.experts), as_rows(choices.weights),
                              {weights.gate.view(), weights.up.view(), weights.down.view()}));
  }
#endif
  const int64_t expert_count = weights.up.size(0);
  const Tensor places = Tensor::empty(device, choices.experts.shape(), DType::i32);
  const Tensor bounds = Tensor::empty(device, {expert_count + 1}, DType::i32);
  launch_whole(device, starting_early(plan(device, kernels::sort_choices,
                                           {u32(places.element_count()), u32(expert_count),
                                            choices.experts.view(), places.view(), bounds.view()},
                                           expert_count)));

  const Journey journey{places.shape(), places.view()};
  const Tensor sorted = sorted_by_expert(x, journey);
  const auto through = [&](const Tensor& rows, const LinearWeights& stack) {
    if (Tensor y = try_fused_groups(rows, {&stack, 1}, bounds); y.defined()) return y;
    Tensor y = through_unbiased(rows, stack, bounds);
    if (!stack.bias.defined()) return y;
    const Shape singly{places.element_count(), 1};
    return y + cast(sorted_by_expert(embedding(stack.bias, reshape(choices.experts, {-1})),
                                     {singly, places.view().reshape(singly)}),
                    y.dtype());
  };
  Tensor inner;
  if (weights.has_swiglu())
    inner = try_fused_groups(sorted, weights.widening(), bounds, weights.clamps());
  if (!inner.defined()) inner = through_curve(weights, std::bind_front(through, sorted));
  return collect_rows(through(inner, weights.narrowing()[0]), choices.weights, places);
}

}  // namespace ingot
