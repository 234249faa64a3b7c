#include "kernels/routing.h"

#include "ingot/autograd.h"
#include "kernels/constants/routing.h"
#include "ops/experts/experts.h"
#include "ops/pointwise/pointwise.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

using slang::routing::max_choices;

/// `[rows, experts]`: each of the f32 `values` at the expert of its choice.
Tensor scattered(const Tensor& values, const Tensor& experts, int64_t expert_count) {
  const Device& device = experts.device();
  const View chosen = as_rows(values);
  const View dense = View::allocate(device, {experts.size(0), expert_count}, DType::f32);
  launch_in_parts(device, {experts.size(0)}, [&](const Part& part) {
    return plan(
        device, kernels::scatter_choices,
        {u32(part[0].size()), u32(expert_count), u32(experts.size(1)),
         experts.view().slice(0, part[0]), chosen.slice(0, part[0]), dense.slice(0, part[0])},
        divide_up(part[0].size() * expert_count, group_size));
  });
  return Tensor(dense);
}

/// `plan_part` gets the teams, and their part of the f32 logits, the experts and the weights.
template <typename PlanPart>
Choices choose(const Tensor& logits, int64_t count, const PlanPart& plan_part) {
  if (logits.rank() != 2) {
    fail("choose_experts: expected [rows, experts], got {}", to_string(logits.shape()));
  }
  check_choices(logits.size(1), count);
  const Device& device = logits.device();
  const View rows = as_rows(logits);
  const Shape shape{rows.shape[0], count};
  Choices choices{Tensor::empty(device, shape, DType::i32), Tensor::empty(device, shape)};
  launch_in_parts(device, {shape[0]}, [&](const Part& part) {
    return starting_early(plan_part(
        RowTeams{part[0].size(), rows.shape[1], max_choices}, rows.slice(0, part[0]),
        choices.experts.view().slice(0, part[0]), choices.weights.view().slice(0, part[0])));
  });
  return choices;
}

Tensor exact_logits(const Tensor& logits) {
  require_floating("choose_experts", logits);
  return cast(logits, DType::f32);
}

/// The share of the rows that choose each expert.
Tensor loads_of(const Choices& choices, int64_t expert_count) {
  const Tensor ones = full(choices.experts.device(), choices.experts.shape(), 1);
  return mean(scattered(ones, choices.experts, expert_count), 0);
}

}  // namespace

void check_groups(int64_t expert_count, int64_t count, const SigmoidRouting& routing) {
  const int64_t groups = routing.group_count;
  const int64_t chosen = routing.chosen_group_count;
  if (groups < 1 || groups > max_choices || expert_count % groups != 0 ||
      (groups > 1 && expert_count < 2 * groups)) {
    fail("{} experts cannot form {} even groups of at least 2; the limit is {} groups",
         expert_count, groups, max_choices);
  }
  if (chosen < 1 || chosen > groups || chosen * (expert_count / groups) < count) {
    fail("a token cannot choose {} experts from {} of {} groups of {}", count, chosen, groups,
         expert_count / groups);
  }
}

void check_choices(int64_t expert_count, int64_t count) {
  if (count < 1 || count > std::min(expert_count, max_choices)) {
    fail("a token cannot choose {} of {} experts; the limit is {}", count, expert_count,
         max_choices);
  }
}

Choices choose_experts(const Tensor& logits, int64_t count, bool normalises) {
  const Tensor exact = exact_logits(logits);
  Choices choices = choose(
      exact, count,
      [&](RowTeams teams, const View& rows, const View& experts, const View& weights) {
        return plan(rows.device, kernels::choose_largest,
                    {teams, u32(count), normalises, rows, experts, weights}, teams.group_count());
      });

  // The weights are a softmax, over the chosen logits or over all.
  record(choices.weights, {exact},
         [rows = exact.view(), normalises, experts = choices.experts,
          weights = choices.weights.detach()](const Tensor& dy) {
           const Tensor terms = weights * dy;
           const Tensor probabilities =
               normalises ? scattered(weights, experts, rows.shape[1]) : softmax(Tensor(rows));
           return Gradients{scattered(terms, experts, rows.shape[1]) -
                            probabilities * sum(terms, 1, true)};
         });
  return choices;
}

Choices choose_experts(const Tensor& logits, int64_t count, bool normalises,
                       const SigmoidRouting& routing, const Tensor& biases) {
  const Tensor exact = exact_logits(logits);
  check_groups(exact.size(-1), count, routing);
  require_vector("choose_experts", "biases", biases, exact, exact.size(-1));
  const kernels::SigmoidRule rule{.count = u32(count),
                                  .group_count = u32(routing.group_count),
                                  .chosen_group_count = u32(routing.chosen_group_count),
                                  .has_biases = biases.defined(),
                                  .normalises = normalises,
                                  .epsilon = routing.epsilon,
                                  .scale = routing.scale};
  const View offsets = as_f32_vector(biases);
  Choices choices =
      choose(exact, count,
             [&](RowTeams teams, const View& rows, const View& experts, const View& weights) {
               return plan(rows.device, kernels::choose_by_sigmoid,
                           {teams, rule, rows, offsets, experts, weights}, teams.group_count());
             });

  // `terms` is the gradient of the scores' logarithms.
  record(choices.weights, {exact},
         [rows = exact.view(), rule, experts = choices.experts,
          weights = choices.weights.detach()](const Tensor& dy) {
           Tensor terms = weights * dy;
           if (rule.normalises) terms = terms - weights * (sum(terms, 1, true) / rule.scale);
           return Gradients{scattered(terms, experts, rows.shape[1]) *
                            pointwise(Function::sigmoid, -Tensor(rows))};
         });
  return choices;
}

Tensor balancing_loss(const Tensor& logits, const Choices& choices) {
  const int64_t expert_count = logits.size(1);
  return sum(loads_of(choices, expert_count) * mean(softmax(cast(logits, DType::f32)), 0)) *
         static_cast<float>(expert_count);
}

Tensor share_in_use(const Choices& choices, int64_t expert_count) {
  const Tensor loads = loads_of(choices, expert_count);
  const Tensor usual = mean(loads);
  return usual * usual / mean(loads * loads);
}

}  // namespace ingot
