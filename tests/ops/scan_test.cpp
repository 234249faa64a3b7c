#include "ops/scan/scan.h"

#include <gmock/gmock.h>

#include <cmath>

#include "harness.h"
#include "ops/convolution/convolution.h"
#include "ops/pointwise/pointwise.h"
#include "ops/swiglu/swiglu.h"
#include "support/errors.h"

namespace ingot::testing {
namespace {

using ::testing::HasSubstr;

struct Problem {
  int64_t batch;
  int64_t time;
  RecurrentHeads heads;
  std::vector<int32_t> example_lengths = {};
  double fastest_decay = 0.2;
};

/// The operands are the query, key, value, logarithm of the decay, and strength.
Array apply_rule(const Problem& problem, const Arrays& x) {
  const auto [key_head_count, head_count, key_size, value_size, corrects] = problem.heads;
  const std::vector<int32_t> positions =
      packed_positions(problem.example_lengths, problem.batch * problem.time);
  Array output(x[2].shape);
  for (int64_t column = 0; column < problem.batch * head_count * value_size; ++column) {
    const int64_t head = column / value_size % head_count;
    std::vector<double> state(key_size);
    for (int64_t step = 0; step < problem.time; ++step) {
      const int64_t row = column / value_size / head_count * problem.time + step;
      const int64_t first =
          (row * key_head_count + head / (head_count / key_head_count)) * key_size;
      const int64_t line = row * head_count + head;
      const int64_t place = line * value_size + column % value_size;
      const double decay =
          !positions.empty() && positions[row] == 0 ? 0 : std::exp(x[3].values[line]);
      double missed = x[2].values[place];
      for (int64_t i = 0; i < key_size; ++i) missed -= (state[i] *= decay) * x[1].values[first + i];
      if (!corrects) missed = x[2].values[place];
      for (int64_t i = 0; i < key_size; ++i) {
        state[i] += x[4].values[line] * x[1].values[first + i] * missed;
        output.values[place] += state[i] * x[0].values[first + i];
      }
    }
  }
  return output;
}

class Scan : public OpTest {
 protected:
  static void check_problem(const Problem& problem, double least_scale = 0, int op_count = 1) {
    const auto& [batch, time, heads, lengths, fastest_decay] = problem;
    const std::vector<int32_t> positions = packed_positions(lengths, batch * time);
    const Shape keys{batch, time, heads.key_head_count, heads.key_size};
    const Shape gates{batch, time, heads.head_count, 1};
    // Keys are about as long as the unit ones of a model.
    const double reach = 1.5 / std::sqrt(heads.key_size);
    const int64_t line_floats = std::max(4 * time * std::max(heads.value_size, heads.key_size),
                                         2 * (time / 64 + 1) * heads.key_size * heads.value_size);
    check({.operands = {{keys},
                        {keys, -reach, reach},
                        {{batch, time, heads.head_count, heads.value_size}},
                        weight(gates, -fastest_decay, 0),
                        weight(gates, 0, 1)},
           .op =
               [&](const Tensors& x) {
                 return delta_rule(x[0], x[1], x[2], concatenate({x[3], x[4]}, 3),
                                   positions.empty()
                                       ? Tensor()
                                       : Tensor::from_ids(x[0].device(),
                                                          {problem.batch, problem.time}, positions),
                                   problem.heads.corrects);
               },
           .reference = [&](const Arrays& x) { return apply_rule(problem, x); },
           .least_scale = least_scale,
           .small_binding_bytes = static_cast<size_t>(5 * line_floats + 1024),
           .op_count = op_count});
  }
};
INSTANTIATE_ON_DEVICES(Scan);

TEST_P(Scan, AnyHeadsAndLength) {
  check_problem({1, 2, {1, 1, 3, 2}});
  check_problem({2, 70, {1, 3, 10, 37}});
  check_problem({1, 11, {2, 2, 128, 128}});
}

TEST_P(Scan, WithoutTheCorrection) { check_problem({2, 70, {1, 3, 10, 37, false}, {5, 1, 66}}); }

TEST_P(Scan, AMemoryOfManyChunksOrOfNextToNothing) {
  check_problem({1, 200, {1, 2, 16, 8}, {}, 0.001});
  // A GPU sums the decay's gradient from terms of about a quarter, which here nearly cancel.
  check_problem({1, 130, {1, 2, 16, 8}, {}, 6}, 0.25);
}

TEST_P(Scan, NothingReachesFromOneExampleIntoTheNext) {
  check_problem({2, 100, {2, 4, 8, 12}, {5, 1, 58, 2, 70}});
}

TEST_P(Scan, ChunksOnTheTensorCores) {
  if (checked_device().info().cuda_capability == 0) GTEST_SKIP() << "only CUDA multiplies chunks";
  // The state, what it missed, the inverse and the updates are each rounded as an operand.
  constexpr int op_count = 4;
  check_problem({2, 200, {2, 4, 128, 128}, {}, 0.02}, 0, op_count);
  // The terms that cancel are sums over 16 times as many values as above, and so 4 times as large.
  check_problem({1, 130, {1, 2, 128, 128}, {}, 6}, 4 * 0.25, op_count);
  check_problem({2, 150, {1, 3, 72, 88}, {5, 1, 58, 2, 70, 64}}, 0, op_count);
  check_problem({1, 192, {1, 4, 128, 64, false}, {100}}, 0, op_count);
}

TEST_P(Scan, HeadsThatTheKernelsDoNotTakeAreNamed) {
  EXPECT_THAT(error_from([] { check_heads({1, 1, 129, 8}); }), HasSubstr("1 to 128, not 129"));
  EXPECT_THAT(error_from([] { check_heads({2, 3, 8, 8}); }), HasSubstr("3 heads"));
}

TEST_P(Scan, AConvolutionWithoutGates) {
  const std::vector<int32_t> positions = packed_positions({5, 1, 2, 30}, 80);
  check({.operands = {{{2, 40, 12}}, weight({12, 1, 4})},
         .op =
             [&](const Tensors& x) {
               return causal_convolution(x[0], x[1], {},
                                         Tensor::from_ids(x[0].device(), {2, 40}, positions));
             },
         .reference =
             [&](const Arrays& x) {
               return tabulate(x[0].shape, [&](const Shape& i) {
                 double sum = 0;
                 for (int64_t delay = 0;
                      delay <= std::min<int64_t>({3, i[1], positions[i[0] * 40 + i[1]]}); ++delay) {
                   sum += x[1].at({i[2], 0, 3 - delay}) * x[0].at({i[0], i[1] - delay, i[2]});
                 }
                 return sum;
               });
             },
         .small_binding_bytes = 3 << 10});
}

TEST_P(Scan, SiluOfAConvolution) {
  // Three segments, of which the last is shorter than the taps.
  constexpr int64_t time = 66;
  for (const auto& lengths : {std::vector<int32_t>{}, {5, 1, 2, 25, 31}}) {
    const std::vector<int32_t> positions = packed_positions(lengths, 2 * time);
    const auto convolved = [&](const Arrays& x, const Shape& i) {
      const int64_t reach = positions.empty() ? i[1] : positions[i[0] * time + i[1]];
      double sum = x[2].at({i[2]});
      for (int64_t delay = 0; delay <= std::min<int64_t>({3, i[1], reach}); ++delay)
        sum += x[1].at({i[2], 0, 3 - delay}) * x[0].at({i[0], i[1] - delay, i[2]});
      return sum / (1 + std::exp(-sum));
    };
    check({.operands = {{{2, time, 8}}, weight({8, 1, 4}), weight({8})},
           .op =
               [&](const Tensors& x) {
                 return silu_of_convolution(
                     x[0], x[1], x[2],
                     positions.empty() ? Tensor()
                                       : Tensor::from_ids(x[0].device(), {2, time}, positions));
               },
           .reference =
               [&](const Arrays& x) {
                 return tabulate(x[0].shape, [&](const Shape& i) { return convolved(x, i); });
               },
           .small_binding_bytes = 3 << 10,
           .op_count = 2});
  }
}

TEST_P(Scan, TheFunctionsOfItsGates) {
  const std::vector<std::pair<Function, std::function<double(double)>>> functions{
      {Function::exponential, [](double x) { return std::exp(x); }},
      {Function::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }},
      {Function::softplus, [](double x) { return std::log1p(std::exp(x)); }}};
  for (const auto& each : functions) {
    // In the second range every value is tiny, and still has to be exact.
    for (const Operand& operand : {Operand{{3, 1001}, -6, 6}, Operand{{9}, -9, -7}}) {
      check({.operands = {operand},
             .op = [&](const Tensors& x) { return pointwise(each.first, x[0]); },
             .reference = [&](const Arrays& x) { return map(x[0], each.second); },
             .small_binding_bytes = 8 << 10});
    }
  }
}

TEST_P(Scan, TheFunctionsOfCapsAndLengths) {
  const auto tangent = [](double x) { return std::tanh(x); };
  for (const auto& each : std::vector<std::tuple<Function, double (*)(double), Operand>>{
           {Function::tangent, tangent, {{1001}, -4, 4}},
           {Function::tangent, tangent, {{99}, -1e-2, 1e-2}},
           {Function::inverse_root, [](double x) { return 1 / std::sqrt(x); }, {{99}, 0.5, 9}}}) {
    check({.operands = {std::get<2>(each)},
           .op = [&](const Tensors& x) { return pointwise(std::get<0>(each), x[0]); },
           .reference = [&](const Arrays& x) { return map(x[0], std::get<1>(each)); }});
  }
}

TEST_P(Scan, AGateWithClamps) {
  const auto reference = [](const Arrays& x) {
    return tabulate(x[0].shape, [&](const Shape& i) {
      const double gate = std::min(x[0].at(i), 7.0);
      return gate / (1 + std::exp(-1.702 * gate)) * (std::clamp(x[1].at(i), -7.0, 7.0) + 1);
    });
  };
  // The ranges leave out the clamps' corners, which have no derivative.
  for (const auto& operands :
       std::vector<std::vector<Operand>>{{{{3, 333}, -9, 6.9}, {{3, 333}, -6.9, 6.9}},
                                         {{{9}, 7.1, 9}, {{9}, -6.9, 6.9}},
                                         {{{9}, -2, 6.9}, {{9}, -9, -7.1}}}) {
    check({.operands = operands,
           .op = [](const Tensors& x) { return clamped_swiglu(x[0], x[1]); },
           .reference = reference});
  }
}

}  // namespace
}  // namespace ingot::testing
