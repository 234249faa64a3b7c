#include "ops/experts/experts.h"

#include "ingot/autograd.h"
#include "ingot/gated.h"
#include "kernels/expert_rows.h"
#include "kernels/routing.h"
#include "ops/matmul/grouped.h"
#include "ops/quantized/integer_product.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"
#include "ops/swiglu/swiglu.h"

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
  const View gradients = View::allocate(dy.device, journey.choices, DType::f32);
  launch_in_parts(dy.device, {journey.choices[0], results.shape[0]}, [&](const Part& part) {
    const RowTeams teams{part[0].size() * journey.choices[1], dy.shape[1]};
    return plan(dy.device, kernels::weigh_choices_backward,
                {journey.traffic_of(part, dy.shape[1]), teams, journey.places.slice(0, part[0]),
                 results.slice(0, part[1]), dy.slice(0, part[0]), gradients.slice(0, part[0])},
                teams.group_count());
  });
  return Tensor(gradients);
}

/// One stack, or SwiGLU of two. Absent unless a fused kernel takes them.
Tensor try_fused_groups(const Tensor& x, std::span<const LinearWeights> stacks,
                        const Tensor& bounds, bool clamps = false) {
  const auto is_trained = [](const LinearWeights& stack) {
    return needs_gradient(stack.weight) || needs_gradient(stack.bias);
  };
  const Tensor& weight = stacks.front().weight;
  if (needs_gradient(x) || std::ranges::any_of(stacks, is_trained) ||
      (is_quantized(weight.dtype()) && has_tall_groups(x, weight)) ||
      !can_project_groups(x, stacks, bounds, clamps)) {
    return {};
  }
  return project_groups(x, stacks, bounds, clamps);
}

/// `spread`, with its gradient.
Tensor sorted_by_expert(const Tensor& x, const Journey& journey) {
  Tensor sorted = journey.spread(as_rows(x));
  record(sorted, {x},
         [journey](const Tensor& dy) { return Gradients{journey.collect(as_rows(dy))}; });
  return sorted;
}

/// What the down projection takes. `through` takes the rows through the stack of that index.
template <typename Through>
Tensor through_curve(ExpertCurve curve, const Through& through) {
  const Tensor up = through(1);
  if (curve == ExpertCurve::squared_relu) return relu(up) * up;
  const Tensor gate = through(0);
  if (curve == ExpertCurve::geglu) return gelu_tanh(gate) * up;
  return curve == ExpertCurve::swiglu ? swiglu(gate, up) : clamped_swiglu(gate, up);
}

/// Rows that are sorted by their experts, on their way through them.
struct SortedRows {
  const ExpertWeights& weights;
  Tensor experts;
  Tensor places;
  Tensor bounds;

  /// Through the first half of a stack's change, if it has one.
  Tensor narrowed(const Tensor& x, size_t index) const {
    const LowRank& change = weights.changes[index];
    return change.defined() ? grouped_linear(x, change.a, bounds) * change.scale : Tensor();
  }

  Tensor through(const Tensor& x, const Tensor& narrow, size_t index) const {
    LinearWeights stack = weights.stack(index);
    const Tensor& b = weights.changes[index].b;
    const auto fused = [&] {
      const Tensor y = try_fused_groups(x, {&stack, 1}, bounds);
      return y.defined() && b.defined() ? y + grouped_linear(narrow, b, bounds) : y;
    };
    if (Tensor y = fused(); y.defined()) return y;
    if (!needs_gradient(stack.bias) && has_tall_groups(x, stack.weight))
      return grouped_linear(x, stack.weight, bounds, {narrow, b, stack.bias});

    const Tensor bias = std::exchange(stack.bias, {});
    Tensor y = fused();
    if (!y.defined()) y = grouped_linear(x, stack.weight, bounds, {narrow, b});
    if (!bias.defined()) return y;
    const Shape singly{places.element_count(), 1};
    return y + cast(sorted_by_expert(embedding(bias, reshape(experts, {-1})),
                                     {singly, places.view().reshape(singly)}),
                    y.dtype());
  }

  Tensor results(const Tensor& x) const {
    Tensor inner;
    if (weights.has_swiglu() && !weights.changes[1].defined())
      inner = try_fused_groups(x, weights.widening(), bounds, weights.clamps());
    if (needs_gradient(weights.gate) && needs_gradient(weights.up) &&
        !weights.biases[0].defined() && !weights.biases[1].defined()) {
      const std::array both = grouped_pair(x, {weights.gate, weights.up}, bounds);
      inner = through_curve(weights.curve, [&](size_t index) { return both[index]; });
    }
    if (!inner.defined()) {
      const Tensor narrow = narrowed(x, 1);
      inner = through_curve(weights.curve, [&](size_t index) { return through(x, narrow, index); });
    }
    return through(inner, narrowed(inner, 2), 2);
  }
};

}  // namespace

Tensor try_chosen_experts(const Tensor& x, const Tensor& experts, const ExpertWeights& weights,
                          ProjectOptions options) {
  const std::array stacks = weights.widening();
  const auto widening = std::span(stacks).last(weights.gate.defined() ? 2 : 1);
  const auto suits = [&](const LowRank& change) {
    return !change.defined() ||
           (can_project_chosen(x, std::array{LinearWeights{change.a}}, options.norm_weight) &&
            can_project_chosen(x, std::array{LinearWeights{change.b}}));
  };
  if (!can_project_chosen(x, widening, options.norm_weight) ||
      !can_project_chosen(x, weights.narrowing()) || !std::ranges::all_of(weights.changes, suits)) {
    return {};
  }
  const auto through = [&](const Tensor& rows, const ProjectOptions& own, size_t index) {
    Tensor y = project_chosen(rows, std::array{weights.stack(index)}, experts, own);
    const auto& [a, b, scale] = weights.changes[index];
    if (!a.defined()) return y;
    const Tensor narrow = project_chosen(rows, std::array{LinearWeights{a}}, experts, own);
    return y + project_chosen(narrow, std::array{LinearWeights{b}}, experts, {.scale = scale});
  };
  options.gated = weights.has_swiglu() && !weights.changes[1].defined();
  options.clamps = options.gated && weights.clamps();
  return through(options.gated ? project_chosen(x, widening, experts, options)
                               : through_curve(weights.curve, std::bind_front(through, x, options)),
                 {}, 2);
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
  if (device.info().is_host && weights.curve == ExpertCurve::swiglu && !weights.is_changed() &&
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

  const Tensor sorted = sorted_by_expert(x, {places.shape(), places.view()});
  return collect_rows(SortedRows{weights, choices.experts, places, bounds}.results(sorted),
                      choices.weights, places);
}

}  // namespace ingot
