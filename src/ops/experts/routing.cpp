#include "kernels/routing.h"

#include "ingot/autograd.h"
#include "kernels/constants/routing.h"
#include "ops/experts/experts.h"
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

}  // namespace

void check_choices(int64_t expert_count, int64_t count) {
  if (count < 1 || count > std::min(expert_count, max_choices)) {
    fail("a token cannot choose {} of {} experts; the limit is {}", count, expert_count,
         max_choices);
  }
}

Choices choose_experts(const Tensor& logits, int64_t count, bool normalises) {
  require_floating("choose_experts", logits);
  if (logits.rank() != 2) {
    fail("choose_experts: expected [rows, experts], got {}", to_string(logits.shape()));
  }
  check_choices(logits.size(1), count);
  const Device& device = logits.device();
  const Tensor exact = cast(logits, DType::f32);
  const View rows = as_rows(exact);
  const Shape shape{rows.shape[0], count};
  Choices choices{Tensor::empty(device, shape, DType::i32), Tensor::empty(device, shape)};
  launch_in_parts(device, {shape[0]}, [&](const Part& part) {
    const RowTeams teams{part[0].size(), rows.shape[1], max_choices};
    return starting_early(
        plan(device, kernels::choose_largest,
             {teams, u32(count), normalises, rows.slice(0, part[0]),
              choices.experts.view().slice(0, part[0]), choices.weights.view().slice(0, part[0])},
             teams.group_count()));
  });

  // The weights are a softmax, over the chosen logits or over all.
  record(choices.weights, {exact},
         [rows, normalises, experts = choices.experts,
          weights = choices.weights.detach()](const Tensor& dy) {
           const Tensor terms = weights * dy;
           const Tensor probabilities =
               normalises ? scattered(weights, experts, rows.shape[1]) : softmax(Tensor(rows));
           return Gradients{scattered(terms, experts, rows.shape[1]) -
                            probabilities * sum(terms, 1, true)};
         });
  return choices;
}

Tensor balancing_loss(const Tensor& logits, const Choices& choices) {
  const int64_t expert_count = logits.size(1);
  const Tensor ones = full(logits.device(), choices.experts.shape(), 1);
  const Tensor loads = mean(scattered(ones, choices.experts, expert_count), 0);
  return sum(loads * mean(softmax(cast(logits, DType::f32)), 0)) * static_cast<float>(expert_count);
}

}  // namespace ingot
