#include "ops/experts/experts.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>

#include "harness.h"
#include "ops/matmul/grouped.h"
#include "ops/project/project.h"
#include "ops/quantized/quantize.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Ge;
using ::testing::Lt;

/// A row's experts, the likeliest first.
std::vector<int64_t> ranking(std::span<const double> logits) {
  std::vector<int64_t> experts(logits.size());
  std::iota(experts.begin(), experts.end(), 0);
  std::ranges::stable_sort(experts, std::greater{}, [&](int64_t it) { return logits[it]; });
  return experts;
}

std::span<const double> row_of(const Array& x, int64_t row) {
  return std::span(x.values).subspan(row * x.shape.back(), x.shape.back());
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

/// The same by scores and biases, with those of the groups that are not chosen last.
std::vector<int64_t> ranking(std::span<const double> logits, const std::vector<float>& biases,
                             const SigmoidRouting& routing) {
  const size_t width = logits.size() / routing.group_count;
  std::vector<double> merits(logits.size());
  for (size_t i = 0; i < merits.size(); ++i) merits[i] = sigmoid(logits[i]) + biases[i];
  std::vector<double> ratings;
  for (size_t first = 0; first < merits.size(); first += width) {
    const std::vector<int64_t> best = ranking(std::span(merits).subspan(first, width));
    ratings.push_back(merits[first + best[0]] + merits[first + best[1]]);
  }
  const std::vector<int64_t> groups = ranking(ratings);
  for (const int64_t group : std::span(groups).subspan(routing.chosen_group_count))
    std::fill_n(&merits[group * width], width, -100);
  return ranking(merits);
}

double product(const Array& stack, int64_t expert, int64_t output, std::span<const double> x) {
  return std::inner_product(x.begin(), x.end(),
                            row_of(stack, expert * stack.shape[1] + output).begin(), 0.0);
}

double swiglu_of(double gate, double up) { return gate * sigmoid(gate) * up; }

double clamped_swiglu_of(double gate, double up) {
  return std::min(gate, 7.0) * sigmoid(1.702 * std::min(gate, 7.0)) *
         (std::clamp(up, -7.0, 7.0) + 1);
}

/// The operands are the rows, the choices' weights, the gate, up and down stacks, and any biases.
Array mix(const Arrays& x, const std::vector<int32_t>& experts,
          double (*curve)(double, double) = swiglu_of) {
  const int64_t count = x[1].shape[1];
  Array y(x[0].shape);
  for (int64_t choice = 0; choice < std::ssize(experts); ++choice) {
    const auto through = [&](size_t stack, int64_t output, std::span<const double> input) {
      return product(x[stack], experts[choice], output, input) +
             (x.size() > 5 ? x[stack + 3].at({experts[choice], output}) : 0);
    };
    const int64_t row = choice / count;
    std::vector<double> inner(x[2].shape[1]);
    for (int64_t i = 0; i < std::ssize(inner); ++i)
      inner[i] = curve(through(2, i, row_of(x[0], row)), through(3, i, row_of(x[0], row)));
    for (int64_t i = 0; i < y.shape[1]; ++i)
      y.values[row * y.shape[1] + i] += x[1].values[choice] * through(4, i, inner);
  }
  return y;
}

std::vector<float> uniform(int64_t count, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
  return values;
}

class Experts : public OpTest {
 protected:
  static void check_groups(const std::vector<int32_t>& bounds, int64_t inputs, int64_t outputs) {
    check(
        {.operands = {{{bounds.back(), inputs}}, weight({std::ssize(bounds) - 1, outputs, inputs})},
         .op =
             [&](const Tensors& x) {
               return grouped_linear(x[0], x[1],
                                     Tensor::from_ids(x[0].device(), {std::ssize(bounds)}, bounds));
             },
         .reference =
             [&](const Arrays& x) {
               return tabulate({bounds.back(), outputs}, [&](const Shape& i) {
                 return product(x[1], std::ranges::upper_bound(bounds, i[0]) - bounds.begin() - 1,
                                i[1], row_of(x[0], i[0]));
               });
             },
         .small_binding_bytes = static_cast<size_t>(5 * inputs * outputs + 1024)});
  }

  static Tensor quantized(const Shape& shape, DType dtype, uint32_t seed) {
    const std::vector<float> values = uniform(element_count(shape), seed);
    std::vector<std::byte> bytes(size_of(dtype, element_count(shape)));
    EXPECT_TRUE(quantize(dtype, values.data(), bytes.data(), values.size()));
    return Tensor::from_bytes(checked_device(), shape, dtype, bytes);
  }

  static void check_mxfp4(int64_t width, int64_t inner, const std::vector<int64_t>& row_counts) {
    const DeviceInfo info = checked_device().info();
    const auto random = [](const Shape& shape, uint32_t seed) {
      return Tensor::from_floats(checked_device(), shape, uniform(element_count(shape), seed));
    };
    const ExpertWeights weights{
        .gate = quantized({4, inner, width}, DType::mxfp4, 2),
        .up = quantized({4, inner, width}, DType::mxfp4, 3),
        .down = quantized({4, width, inner}, DType::mxfp4, 4),
        .biases = {random({4, inner}, 5), random({4, inner}, 6), random({4, width}, 7) * 10},
        .curve = ExpertCurve::clamped_swiglu};
    place_together(weights.widening());
    for (const int64_t rows : row_counts) {
      const DType dtype =
          rows > max_fused_rows && info.cuda_capability > 0 ? DType::bf16 : DType::f32;
      std::vector<int32_t> experts;
      for (int32_t row = 0; row < rows; ++row)
        experts.insert(experts.end(), {2, row % 7 == 0 ? 0 : 1});
      const Choices choices{Tensor::from_ids(checked_device(), {rows, 2}, experts),
                            random({rows, 2}, 1)};
      const Tensor x =
          cast(random({rows, width}, 8) * (16 / std::sqrt(static_cast<float>(width))), dtype);
      Arrays operands;
      for (const Tensor& it : {x, choices.weights, weights.gate, weights.up, weights.down,
                               weights.biases[0], weights.biases[1], weights.biases[2]})
        std::ranges::copy(cast(it, DType::f32).to_floats(),
                          operands.emplace_back(it.shape()).values.begin());
      const std::vector<double> exact = mix(operands, experts, clamped_swiglu_of).values;

      const Tensor chosen = try_chosen_experts(x, choices.experts, weights, {});
      EXPECT_EQ(chosen.defined(), rows <= max_fused_rows && !info.is_host);
      const Tensor y = chosen.defined() ? collect_rows(chosen, choices.weights)
                                        : mix_experts(x, choices, weights);
      // The CPU rounds the rows to 8 bits, and bf16 is rounded after each of three launches.
      EXPECT_LT(relative_error(y.to_floats(), std::vector<float>(exact.begin(), exact.end())),
                info.is_host           ? 2e-2
                : dtype == DType::bf16 ? 6e-3
                                       : 2e-5)
          << rows;
    }
  }
};
INSTANTIATE_ON_DEVICES(Experts);

TEST_P(Experts, AProductForEachGroupOfAnySize) {
  check_groups({0, 0, 1, 4, 4}, 5, 3);
  check_groups({0, 3, 3, 140, 141, 256, 256, 290}, 40, 136);
}

TEST_P(Experts, APairOfTallGroups) {
  const std::vector<int32_t> bounds{0, 70, 200};
  check({.operands = {{{200, 80}}, weight({2, 72, 80}), weight({2, 72, 80})},
         .op =
             [&](const Tensors& x) {
               const auto both =
                   grouped_pair(x[0], {x[1], x[2]}, Tensor::from_ids(x[0].device(), {3}, bounds));
               return concatenate({both[0], both[1]}, 1);
             },
         .reference =
             [&](const Arrays& x) {
               return tabulate({200, 144}, [&](const Shape& i) {
                 return product(x[1 + i[1] / 72], i[0] < 70 ? 0 : 1, i[1] % 72, row_of(x[0], i[0]));
               });
             },
         .op_count = 2});
}

TEST_P(Experts, AGradientInBf16IsThatInF32Rounded) {
  if (!checked_device().info().supports(DType::bf16))
    GTEST_SKIP() << "the device does not store bf16";
  const Tensor x = floats({400, 136}, uniform(400 * 136, 1), DType::bf16);
  const Tensor upstream = floats({400, 72}, uniform(400 * 72, 2), DType::bf16);
  const auto gradient = [&](DType dtype) {
    const Tensor matrices = zeros(checked_device(), {3, 72, 136}, dtype).require_grad();
    sum(grouped_linear(x, matrices, integers({4}, {0, 130, 130, 400})) * upstream).backward();
    return cast(matrices.grad(), DType::bf16).to_floats();
  };
  EXPECT_EQ(gradient(DType::bf16), gradient(DType::f32));
}

TEST_P(Experts, TallGroupsWithASecondProductAndBiases) {
  if (checked_device().info().cuda_capability == 90) check_groups({0, 0, 700, 701, 1100}, 328, 584);
  const std::vector<int32_t> bounds{0, 1, 1, 400};
  const std::vector<float> biases = uniform(3 * 72, 9);
  // Both products read x, so that the second gradient is added to the first.
  check({.operands =
             {{{400, 80}}, weight({3, 72, 80}), weight({3, 8, 80}, -0.2, 0.2), weight({3, 72, 8})},
         .op =
             [&](const Tensors& x) {
               const Device& own = x[0].device();
               const Tensor limits = Tensor::from_ids(own, {4}, bounds);
               const Tensor bias = Tensor::from_floats(own, {3, 72}, biases);
               GroupedAddends addends{grouped_linear(x[0], x[2], limits), x[3]};
               if (has_tall_groups(x[0], x[1])) addends.bias = bias;
               Tensor y = grouped_linear(x[0], x[1], limits, addends);
               if (addends.bias.defined()) return y;
               std::vector<int32_t> groups(400, 2);
               groups[0] = 0;
               return cast(y + embedding(bias, Tensor::from_ids(own, {400}, groups)), y.dtype());
             },
         .reference =
             [&](const Arrays& x) {
               const Array narrow = tabulate({400, 8}, [&](const Shape& i) {
                 return product(x[2], i[0] == 0 ? 0 : 2, i[1], row_of(x[0], i[0]));
               });
               return tabulate({400, 72}, [&](const Shape& i) {
                 const int64_t group = i[0] == 0 ? 0 : 2;
                 return product(x[1], group, i[1], row_of(x[0], i[0])) +
                        product(x[3], group, i[1], row_of(narrow, i[0])) +
                        biases[group * 72 + i[1]];
               });
             },
         .op_count = 2});
}

TEST_P(Experts, TheLikeliestAreChosen) {
  for (const auto& [shape, count, normalises] :
       {std::tuple{Shape{3, 2}, 2, false}, {{70, 100}, 8, true}, {{9, 37}, 3, false}}) {
    check({.operands = {{shape, -3, 3}},
           .op = [count = count, normalises = normalises](
                     const Tensors& x) { return choose_experts(x[0], count, normalises).weights; },
           // 16-bit logits often tie, where a step either way changes the choice.
           .reference =
               [count = count, normalises = normalises, first = Arrays()](const Arrays& x) mutable {
                 if (first.empty() || std::abs(first[0].values[0] - x[0].values[0]) > 1e-5)
                   first = x;
                 return tabulate({x[0].shape[0], count}, [&](const Shape& i) {
                   const std::span<const double> logits = row_of(x[0], i[0]);
                   const std::vector<int64_t> experts = ranking(row_of(first[0], i[0]));
                   double total = 0;
                   for (const int64_t expert :
                        std::span(experts).first(normalises ? count : experts.size()))
                     total += std::exp(logits[expert]);
                   return std::exp(logits[experts[i[1]]]) / total;
                 });
               },
           .small_binding_bytes = 8 << 10});
  }
}

TEST_P(Experts, SigmoidScoresAreChosenWithBiasesFromTheBestGroups) {
  struct Problem {
    Shape shape;
    int64_t count;
    bool normalises;
    SigmoidRouting routing;
  };
  for (const Problem& it : {Problem{{3, 5}, 2, false, {}},
                            {{30, 256}, 8, true, {8, 4, 2.5F}},
                            {{9, 64}, 3, true, {32, 2}}}) {
    const std::vector<float> biases = uniform(it.shape[1], 1);
    check({.operands = {{it.shape, -3, 3}},
           .op =
               [&](const Tensors& x) {
                 return choose_experts(x[0], it.count, it.normalises, it.routing,
                                       Tensor::from_floats(x[0].device(), {it.shape[1]}, biases))
                     .weights;
               },
           .reference =
               [&](const Arrays& x) {
                 Array weights({it.shape[0], it.count});
                 for (int64_t row = 0; row < it.shape[0]; ++row) {
                   const std::vector<int64_t> experts =
                       ranking(row_of(x[0], row), biases, it.routing);
                   const std::span own(&weights.values[row * it.count], it.count);
                   for (int64_t i = 0; i < it.count; ++i)
                     own[i] = sigmoid(row_of(x[0], row)[experts[i]]);
                   const double total =
                       it.normalises ? std::accumulate(own.begin(), own.end(), 0.0) : 1;
                   for (double& weight : own) weight *= it.routing.scale / total;
                 }
                 return weights;
               },
           .small_binding_bytes = 8 << 10});
  }
}

TEST_P(Experts, OfEqualsTheFirstAndOfNoNumbersSome) {
  EXPECT_THAT(choose_experts(floats({1, 5}, {1, 2, 1, 2, 0}), 3, true).experts.to_ids(),
              ElementsAre(1, 3, 0));
  EXPECT_THAT(
      choose_experts(floats({1, 4}, {NAN, NAN, NAN, NAN}), 2, true, {2, 1}, {}).experts.to_ids(),
      Each(AllOf(Ge(0), Lt(4))));
  EXPECT_THAT(choose_experts(floats({1, 3}, {NAN, NAN, NAN}), 2, true).experts.to_ids(),
              Each(AllOf(Ge(0), Lt(3))));
}

TEST_P(Experts, TheBalancingLossIsLeastForAnEvenLoad) {
  const auto loss_of = [](const std::vector<float>& logits) {
    const Tensor x = floats({2, 2}, logits);
    return balancing_loss(x, choose_experts(x, 1, false)).item();
  };
  const float three = std::log(3.0F);
  EXPECT_NEAR(loss_of({three, 0, 0, three}), 1, 1e-6);
  EXPECT_NEAR(loss_of({three, 0, three, 0}), 1.5, 1e-6);
}

TEST_P(Experts, NoRowIsDroppedHoweverUnevenTheLoad) {
  constexpr int64_t rows = 150;
  std::vector<int32_t> experts;
  for (int32_t row = 0; row < rows; ++row) experts.insert(experts.end(), {3, row % 7 == 0 ? 0 : 4});
  check({.operands = {{{rows, 24}},
                      weight({rows, 2}, 0, 1),
                      weight({6, 16, 24}, -0.3, 0.3),
                      weight({6, 16, 24}),
                      weight({6, 24, 16})},
         .op =
             [&](const Tensors& x) {
               return mix_experts(x[0], {Tensor::from_ids(x[0].device(), {rows, 2}, experts), x[1]},
                                  {x[2], x[3], x[4]});
             },
         .reference = [&](const Arrays& x) { return mix(x, experts); },
         .small_binding_bytes = 12 << 10,
         .op_count = 4});
}

TEST_P(Experts, InMxfp4WithBiasesAndTheClampedGate) {
  check_mxfp4(320, 192, {1, 5, 17, 50});
  // Only CUDA has a kernel for deep rows.
  if (device().info().cuda_capability > 0) check_mxfp4(2880, 1600, {1, 3, 11, 13});
}

TEST_P(Experts, QuantizedOnesGiveWhatTheirValuesGive) {
  const std::vector<int32_t> experts{2, 0, 1, 2, 2, 3};
  const Choices choices{integers({3, 2}, experts), floats({3, 2}, uniform(6, 1))};
  const ExpertWeights packed{quantized({4, 32, 256}, DType::q4_k, 2),
                             quantized({4, 32, 256}, DType::q4_k, 3),
                             quantized({4, 256, 32}, DType::q8_0, 4)};
  const auto result_and_gradient = [&](const ExpertWeights& weights) {
    const Tensor x = floats({3, 256}, uniform(3 * 256, 5)).require_grad();
    const Tensor y = mix_experts(x, choices, weights);
    sum(y).backward();
    return std::pair(y.to_floats(), x.grad().to_floats());
  };
  const auto [y, dx] = result_and_gradient(packed);
  const auto [exact_y, exact_dx] = result_and_gradient(
      {cast(packed.gate, DType::f32), cast(packed.up, DType::f32), cast(packed.down, DType::f32)});
  // The CPU rounds the rows to 8 bits.
  const double limit = device().info().is_host ? 2e-2 : 1e-5;
  EXPECT_LT(relative_error(y, exact_y), limit);
  EXPECT_LT(relative_error(dx, exact_dx), limit);
  if (device().info().is_host) return;

  const Tensor x = floats({3, 256}, uniform(3 * 256, 5));
  const std::array widening{LinearWeights{packed.gate}, LinearWeights{packed.up}};
  place_together(widening);
  ASSERT_TRUE(can_project_chosen(x, widening));
  const Tensor inner = project_chosen(x, widening, choices.experts, {.gated = true});
  const Tensor results =
      project_chosen(inner, std::array{LinearWeights{packed.down}}, choices.experts);
  EXPECT_LT(relative_error(collect_rows(results, choices.weights).to_floats(), exact_y), 1e-4);
}

TEST_P(Experts, QuantizedOnesGiveTheSameWithoutAGradient) {
  const ExpertWeights packed{quantized({5, 96, 256}, DType::q4_k, 2),
                             quantized({5, 96, 256}, DType::q4_k, 3),
                             quantized({5, 256, 96}, DType::q5_0, 4)};
  const Arrays stacks = [&] {
    Arrays values;
    for (const Tensor& stack : {packed.gate, packed.up, packed.down})
      std::ranges::copy(stack.to_floats(), values.emplace_back(stack.shape()).values.begin());
    return values;
  }();
  // On the CPU, the last gives one expert more rows than a task takes.
  for (const int64_t rows : {1, 9, device().info().is_software ? 20 : 270}) {
    std::vector<int32_t> experts;
    for (int32_t row = 0; row < rows; ++row) experts.insert(experts.end(), {4, row % 7 % 3});
    Arrays operands{Array({rows, 256}), Array({rows, 2}), stacks[0], stacks[1], stacks[2]};
    const std::vector<float> x = uniform(rows * 256, 5), shares = uniform(rows * 2, 6);
    std::ranges::copy(x, operands[0].values.begin());
    std::ranges::copy(shares, operands[1].values.begin());
    const std::vector<double> expected = mix(operands, experts).values;
    const Tensor y = mix_experts(floats({rows, 256}, x),
                                 {integers({rows, 2}, experts), floats({rows, 2}, shares)}, packed);
    EXPECT_LT(relative_error(y.to_floats(), std::vector<float>(expected.begin(), expected.end())),
              device().info().is_host ? 2e-2 : 5e-3)
        << rows;
  }
}

}  // namespace
}  // namespace ingot::testing
