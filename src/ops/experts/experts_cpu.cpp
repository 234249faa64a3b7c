#include <cmath>
#include <numeric>
#include <utility>

#include "kernels/expert_rows.h"
#include "kernels/routing.h"
#include "ops/shared/functions.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/simd.h"

namespace ingot::kernels {
namespace {

/// Calls `visit(place, weight)` for each of a row's choices whose sorted row is bound.
template <typename Arguments, typename Visit>
void for_each_choice(const Arguments& arguments, size_t row, const Visit& visit) {
  const Traffic& traffic = arguments.traffic;
  for (uint32_t i = row * traffic.choice_count; i < (row + 1) * traffic.choice_count; ++i) {
    const uint32_t place =
        (traffic.has_places ? elements<uint32_t>(arguments.places)[i] : traffic.first_choice + i) -
        traffic.first_bound;
    if (place >= traffic.bound_count) continue;
    visit(place, traffic.has_weights ? elements<float>(arguments.weights)[i] : 1);
  }
}

/// Leaves the merits of the chosen groups, and lowers the others below any.
void close_groups(const SigmoidRule& rule, std::span<float> merits, Scratch& scratch) {
  const size_t width = merits.size() / rule.group_count;
  const std::span ratings(scratch.floats(rule.group_count), rule.group_count);
  for (size_t group = 0; group < ratings.size(); ++group) {
    std::array<float, 2> leaders{};
    std::ranges::partial_sort_copy(merits.subspan(group * width, width), leaders, std::greater());
    ratings[group] = leaders[0] + leaders[1];
  }
  for (size_t choice = 0; choice < rule.chosen_group_count; ++choice)
    *std::ranges::max_element(ratings) = -INFINITY;
  for (size_t group = 0; group < ratings.size(); ++group) {
    if (ratings[group] != -INFINITY) std::fill_n(&merits[group * width], width, -INFINITY);
  }
}

}  // namespace

void run_on_host(const ChooseBySigmoid& arguments, ThreadPool& threads) {
  const SigmoidRule& rule = arguments.rule;
  const size_t width = arguments.rows.width;
  threads.for_each(
      arguments.rows.count, grain_for(width * rule.count), [&](size_t row, Scratch& scratch) {
        const float* logits = elements<float>(arguments.logits) + row * width;
        const std::span merits(scratch.floats(width), width);
        for (size_t i = 0; i < width; ++i) {
          merits[i] = scalar::logistic(logits[i]) +
                      (rule.has_biases ? elements<float>(arguments.biases)[i] : 0);
        }
        if (rule.group_count > 1) close_groups(rule, merits, scratch);

        const std::span weights(elements<float>(arguments.weights) + row * rule.count, rule.count);
        for (size_t choice = 0; choice < rule.count; ++choice) {
          const auto expert = std::ranges::max_element(merits) - merits.begin();
          merits[expert] = -INFINITY;
          elements<int32_t>(arguments.experts)[row * rule.count + choice] =
              static_cast<int32_t>(expert);
          weights[choice] = scalar::logistic(logits[expert]);
        }
        const float total = std::accumulate(weights.begin(), weights.end(), rule.epsilon);
        for (float& weight : weights) weight *= rule.scale / (rule.normalises ? total : 1);
      });
}

void run_on_host(const ChooseLargest& arguments, ThreadPool& threads) {
  const size_t width = arguments.rows.width;
  const size_t count = arguments.count;
  threads.for_each(
      arguments.rows.count, grain_for(width * count), [&](size_t row, Scratch& scratch) {
        const float* logits = elements<float>(arguments.logits) + row * width;
        int32_t* experts = elements<int32_t>(arguments.experts) + row * count;
        float* weights = elements<float>(arguments.weights) + row * count;
        float* left = scratch.floats(width);
        std::copy_n(logits, width, left);
        for (size_t choice = 0; choice < count; ++choice) {
          float* best = std::max_element(left, left + width);
          experts[choice] = static_cast<int32_t>(best - left);
          weights[choice] = std::exchange(*best, -INFINITY);
        }

        const float largest = weights[0];
        const auto add = [&](float sum, float logit) { return sum + std::exp(logit - largest); };
        const float total = arguments.normalises
                                ? std::accumulate(weights, weights + count, 0.0F, add)
                                : std::accumulate(logits, logits + width, 0.0F, add);
        for (float& weight : std::span(weights, count)) weight = std::exp(weight - largest) / total;
      });
}

void run_on_host(const ScatterChoices& arguments, ThreadPool& threads) {
  const size_t width = arguments.expert_count;
  threads.for_each(arguments.row_count, grain_for(width), [&](size_t row, Scratch&) {
    float* dense = elements<float>(arguments.dense) + row * width;
    std::fill_n(dense, width, 0);
    for (size_t i = row * arguments.count; i < (row + 1) * arguments.count; ++i) {
      dense[elements<int32_t>(arguments.experts)[i]] += elements<float>(arguments.values)[i];
    }
  });
}

void run_on_host(const SortChoices& arguments, ThreadPool&) {
  const std::span experts(elements<int32_t>(arguments.experts), arguments.count);
  const std::span bounds(elements<int32_t>(arguments.bounds), arguments.expert_count + 1);
  std::ranges::fill(bounds, 0);
  for (const int32_t expert : experts) ++bounds[expert];
  // Each bound starts at its expert's end, and moves down to its start.
  std::partial_sum(bounds.begin(), bounds.end(), bounds.begin());
  for (size_t i = experts.size(); i-- > 0;)
    elements<int32_t>(arguments.places)[i] = --bounds[experts[i]];
}

void run_on_host(const SpreadToExperts& arguments, ThreadPool& threads) {
  const size_t width = arguments.traffic.width;
  threads.for_each(arguments.traffic.row_count, grain_for(width),
                   [&](size_t row, Scratch& scratch) {
                     const float* x = load_floats(arguments.x, row * width, width, scratch);
                     float* weighted = scratch.floats(width);
                     for_each_choice(arguments, row, [&](size_t place, float weight) {
                       for (size_t i = 0; i < width; ++i) weighted[i] = weight * x[i];
                       store_floats(arguments.sorted, place * width, width, weighted);
                     });
                   });
}

void run_on_host(const CollectFromExperts& arguments, ThreadPool& threads) {
  const size_t width = arguments.traffic.width;
  threads.for_each(
      arguments.traffic.row_count, grain_for(width), [&](size_t row, Scratch& scratch) {
        float* sums = scratch.floats(width);
        std::fill_n(sums, width, 0);
        if (arguments.traffic.accumulates) copy_floats(arguments.y, row * width, width, sums);
        for_each_choice(arguments, row, [&](size_t place, float weight) {
          const float* result = load_floats(arguments.sorted, place * width, width, scratch);
          for (size_t i = 0; i < width; ++i) sums[i] += weight * result[i];
        });
        store_floats(arguments.y, row * width, width, sums);
      });
}

void run_on_host(const WeighChoicesBackward& arguments, ThreadPool& threads) {
  const Traffic& traffic = arguments.traffic;
  const size_t width = traffic.width;
  threads.for_each(arguments.rows.count, grain_for(width), [&](size_t choice, Scratch& scratch) {
    const size_t place = (traffic.has_places ? elements<uint32_t>(arguments.places)[choice]
                                             : traffic.first_choice + choice) -
                         traffic.first_bound;
    if (place >= traffic.bound_count) return;
    elements<float>(arguments.gradients)[choice] = simd::dot(
        load_floats(arguments.sorted, place * width, width, scratch),
        load_floats(arguments.dy, choice / traffic.choice_count * width, width, scratch), width);
  });
}

}  // namespace ingot::kernels
