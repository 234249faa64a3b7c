#include "ops/experts/experts.h"

#include "ingot/autograd.h"
#include "ingot/gated.h"
#include "kernels/expert_rows.h"
#include "kernels/routing.h"
#include "ops/matmul/grouped.h"
#include "ops/pointwise/pointwise.h"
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

/// One stack, or SwiGLU of two.
Tensor through_groups(const Tensor& x, std::span<const LinearWeights> stacks,
                      const Tensor& bounds) {
  const bool is_trained =
      needs_gradient(x) || std::ranges::any_of(stacks, needs_gradient, &LinearWeights::weight);
  if (!is_trained && can_project_groups(x, stacks, bounds))
    return project_groups(x, stacks, bounds);
  const Tensor first = grouped_linear(x, stacks[0].weight, bounds);
  return stacks.size() == 1 ? first : swiglu(first, grouped_linear(x, stacks[1].weight, bounds));
}

/// `spread`, with its gradient.
Tensor sorted_by_expert(const Tensor& x, const Journey& journey) {
  Tensor sorted = journey.spread(as_rows(x));
  record(sorted, {x},
         [journey](const Tensor& dy) { return Gradients{journey.collect(as_rows(dy))}; });
  return sorted;
}

/// The gate's, the up projection's and the down projection's.
std::array<LinearWeights, 3> stacks_of(const ExpertWeights& weights) {
  return {weights.widening()[0], weights.widening()[1], weights.narrowing()[0]};
}

/// For experts that are not plain. `multiply` takes rows through the stack of that number, and
/// `rows_of` finds each result's row in a table of biases.
template <typename Multiply, typename RowsOf>
Tensor through_curve(const Tensor& x, const ExpertWeights& weights, const Multiply& multiply,
                     const RowsOf& rows_of) {
  const auto through = [&](const Tensor& rows, size_t which) {
    const Tensor y = multiply(rows, which);
    const Tensor& biases = weights.biases[which];
    return biases.defined() ? y + cast(rows_of(biases), y.dtype()) : y;
  };
  const Tensor up = through(x, 1);
  if (weights.curve == ExpertCurve::squared_relu) return through(relu(up) * up, 2);
  const Tensor gate = through(x, 0);
  if (weights.curve == ExpertCurve::swiglu) return through(swiglu(gate, up), 2);
  if (weights.curve == ExpertCurve::geglu) return through(gelu_tanh(gate) * up, 2);
  return through(pointwise(Function::clamped_gate, gate) * pointwise(Function::clamped_up, up), 2);
}

}  // namespace

Tensor try_chosen_experts(const Tensor& x, const Tensor& experts, const ExpertWeights& weights,
                          ProjectOptions options) {
  const std::array stacks = stacks_of(weights);
  const auto widening =
      std::span(stacks).subspan(weights.gate.defined() ? 0 : 1, weights.gate.defined() ? 2 : 1);
  if (!can_project_chosen(x, widening, options.norm_weight) ||
      !can_project_chosen(x, weights.narrowing())) {
    return {};
  }
  options.gated = weights.is_plain();
  if (weights.is_plain()) {
    return project_chosen(project_chosen(x, widening, experts, options), weights.narrowing(),
                          experts);
  }
  const auto multiply = [&](const Tensor& rows, size_t which) {
    return project_chosen(rows, {&stacks[which], 1}, experts,
                          which < 2 ? options : ProjectOptions{});
  };
  if (weights.curve == ExpertCurve::clamped_swiglu && weights.biases[0].defined()) {
    const Tensor inner = with_picked_biases(experts, {multiply(x, 0), weights.biases[0]},
                                            {multiply(x, 1), weights.biases[1]});
    return with_picked_biases(experts, {multiply(inner, 2), weights.biases[2]});
  }
  return through_curve(x, weights, multiply, [&](const Tensor& biases) {
    return embedding(biases, reshape(experts, {-1}));
  });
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
  const int64_t expert_count = weights.up.size(0);
  const Tensor places = Tensor::empty(device, choices.experts.shape(), DType::i32);
  const Tensor bounds = Tensor::empty(device, {expert_count + 1}, DType::i32);
  launch_whole(device, starting_early(plan(device, kernels::sort_choices,
                                           {u32(places.element_count()), u32(expert_count),
                                            choices.experts.view(), places.view(), bounds.view()},
                                           expert_count)));

  const Journey journey{places.shape(), places.view()};
  const Tensor sorted = sorted_by_expert(x, journey);
  if (weights.is_plain()) {
    const Tensor inner = through_groups(sorted, weights.widening(), bounds);
    return collect_rows(through_groups(inner, weights.narrowing(), bounds), choices.weights,
                        places);
  }
  const std::array stacks = stacks_of(weights);
  const Shape singly{places.element_count(), 1};
  const Tensor results = through_curve(
      sorted, weights,
      [&](const Tensor& rows, size_t which) {
        return through_groups(rows, {&stacks[which], 1}, bounds);
      },
      [&](const Tensor& biases) {
        return sorted_by_expert(embedding(biases, reshape(choices.experts, {-1})),
                                {singly, places.view().reshape(singly)});
      });
  return collect_rows(results, choices.weights, places);
}

}  // namespace ingot
