#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "harness.h"
#include "ops/attention/sinks.h"

namespace ingot::testing {
namespace {

using ::testing::Each;

constexpr uint64_t seed = 99;

struct Problem {
  int64_t query_count;
  int64_t key_count;
  int64_t head_size;
  bool causal = true;
  float dropout = 0;
  int64_t batch = 2;
  int64_t head_count = 2;
  int64_t sharing = 1;  ///< Query heads to each key head.
  int64_t window = 0;
  /// Of packed examples, repeated through the batch. One may go on from a sequence into the next.
  std::vector<int32_t> example_lengths = {};
  int64_t lookahead = 0;
  bool has_reach = false;  ///< Each token of an example sees its whole example.

  /// How far each token is from its example's start, and from its end.
  std::vector<int32_t> reach() const {
    const std::vector<int32_t> before = example_positions();
    std::vector<int32_t> both(2 * before.size());
    for (int64_t i = std::ssize(before) - 1, after = 0; i >= 0; --i) {
      if ((i + 1) % query_count == 0) after = 0;
      both[2 * i] = before[i];
      both[2 * i + 1] = static_cast<int32_t>(after);
      after = before[i] == 0 ? 0 : after + 1;
    }
    return both;
  }
  std::vector<int32_t> example_positions() const {
    return packed_positions(example_lengths, batch * query_count);
  }
  Shape key_shape() const { return {batch, key_count, head_count / sharing, head_size}; }
  Shape shape(int64_t time) const { return {batch, time, head_count, head_size}; }
  /// Attention is split only between sequences. This holds the largest tensor of one.
  size_t binding_bytes() const {
    return 3 * sizeof(float) * std::max(query_count, key_count) * head_count * head_size + 1024;
  }
  AttentionOptions options(const Device& device) const {
    const Tensor examples =
        example_lengths.empty() || has_reach
            ? Tensor()
            : Tensor::from_ids(device, {batch, query_count}, example_positions());
    return {
        .causal = causal,
        .window = window,
        .example_positions = examples,
        .dropout = dropout,
        .key = Random(device, seed).next().with_stream(3),
        .lookahead = lookahead,
        .reach = has_reach ? Tensor::from_ids(device, {batch, query_count, 2}, reach()) : Tensor()};
  }
};

Array attend(const Problem& problem, const Array& query, const Array& key, const Array& value,
             std::span<const double> sinks = {}) {
  const int64_t size = problem.head_size;
  const std::vector<int32_t> positions = problem.example_positions();
  const std::vector<int32_t> reach = problem.reach();
  return map_rows(query, [&](std::span<double> row, int64_t index) {
    const int64_t head = index % problem.head_count;
    const int64_t time = index / problem.head_count % problem.query_count;
    const int64_t batch = index / problem.head_count / problem.query_count;
    const auto start = [&](int64_t j) {
      return ((batch * key.shape[1] + j) * key.shape[2] + head / problem.sharing) * size;
    };

    const int64_t hidden = problem.causal ? problem.query_count - 1 - time : 0;
    const int64_t ahead =
        problem.has_reach
            ? std::min<int64_t>(reach[index / problem.head_count * 2 + 1], problem.lookahead)
            : problem.lookahead;
    std::vector<double> scores(
        std::clamp<int64_t>(problem.key_count - hidden + ahead, 0, problem.key_count));
    for (int64_t j = 0; j < std::ssize(scores); ++j) {
      scores[j] =
          std::inner_product(row.begin(), row.end(), &key.values[start(j)], 0.0) / std::sqrt(size);
      const int64_t distance = problem.key_count - hidden - 1 - j;
      if ((problem.window > 0 && distance >= problem.window) ||
          (!positions.empty() && distance > positions[index / problem.head_count])) {
        scores[j] = -std::numeric_limits<double>::infinity();
      }
    }
    std::ranges::fill(row, 0);
    double shift = scores.empty() ? 0 : log_sum_exp(scores);
    if (!sinks.empty()) shift = std::log(std::exp(shift) + std::exp(sinks[head]));
    const int64_t mask_row = (batch * problem.head_count + head) * problem.query_count + time;
    for (int64_t j = 0; j < std::ssize(scores); ++j) {
      const double share =
          std::exp(scores[j] - shift) * dropout_factor(seed, 3, problem.dropout, mask_row, j);
      for (int64_t i = 0; i < size; ++i) row[i] += share * value.values[start(j) + i];
    }
  });
}

// A score's gradient is a difference of two dot products, one of them with the rounded output. For
// a query that sees one key they cancel, leaving the rounding of terms of this size: the typical
// upstream gradient (0.5) and value (0.58), times the largest key (2).
constexpr double least_scale = 0.5 * 0.58 * 2;

class Attention : public OpTest {
 protected:
  static void check_problem(const Problem& problem) {
    const Shape keys = problem.key_shape();
    check({.operands = {{problem.shape(problem.query_count), -2, 2}, {keys, -2, 2}, {keys}},
           .op =
               [&](const Tensors& x) {
                 return attention(x[0], x[1], x[2], problem.options(x[0].device()));
               },
           .reference = [&](const Arrays& x) { return attend(problem, x[0], x[1], x[2]); },
           .least_scale = least_scale,
           .small_binding_bytes = problem.binding_bytes()});
  }
};
INSTANTIATE_ON_DEVICES(Attention);

TEST_P(Attention, AnyHeadSize) {
  for (const Problem& problem : {Problem{1, 1, 1}, {9, 9, 5}, {70, 70, 32}, {33, 67, 80, false}}) {
    check_problem(problem);
  }
}

TEST_P(Attention, HeadSizesOfTheTensorCores) {
  for (const Problem& problem : {Problem{5, 5, 64},
                                 {200, 200, 64},
                                 {70, 131, 64},
                                 {67, 67, 128},
                                 {65, 31, 64, false},
                                 {20, 130, 128, false}}) {
    // Emulated matrix units take minutes over the long ones.
    if (device().info().is_software && problem.query_count > 66 && problem.key_count != 131)
      continue;
    check_problem(problem);
  }
}

TEST_P(Attention, WideHeads) {
  check_problem({.query_count = 70,
                 .key_count = 99,
                 .head_size = 256,
                 .batch = 1,
                 .sharing = 2,
                 .window = 50});
  check_problem({.query_count = 40,
                 .key_count = 40,
                 .head_size = 256,
                 .dropout = 0.25F,
                 .head_count = 1,
                 .example_lengths = {3, 30}});
}

TEST_P(Attention, SinksTakeAShareOfEachSoftmax) {
  for (const Problem& problem : {Problem{9, 9, 5},
                                 {.query_count = 40,
                                  .key_count = 70,
                                  .head_size = 64,
                                  .batch = 1,
                                  .sharing = 2,
                                  .window = 20}}) {
    // A software driver takes a minute to compile the kernels of the matrix units.
    if (problem.head_size == 64 && device().info().is_software) continue;
    const Shape keys = problem.key_shape();
    check({.operands = {{problem.shape(problem.query_count), -2, 2},
                        {keys, -2, 2},
                        {keys},
                        weight({problem.head_count}, -1, 4)},
           .op =
               [&](const Tensors& x) {
                 return attention_with_sinks(x[0], x[1], x[2], x[3],
                                             problem.options(x[0].device()));
               },
           .reference =
               [&](const Arrays& x) { return attend(problem, x[0], x[1], x[2], x[3].values); },
           .least_scale = least_scale,
           .small_binding_bytes = problem.binding_bytes(),
           .op_count = 2});
  }
}

TEST_P(Attention, QueriesThatSeeNoKeyGiveZeros) {
  check_problem({90, 20, 64});
  check_problem({9, 3, 8});
}

TEST_P(Attention, AFewQueries) {
  check_problem({1, 300, 64});
  check_problem({3, 70, 72});
}

TEST_P(Attention, DropoutDrawsTheSameMaskInEveryKernel) {
  for (const Problem& problem : {Problem{37, 37, 16, true, 0.25F},
                                 {133, 133, 64, true, 0.25F},
                                 {40, 75, 128, true, 0.25F},
                                 {2, 70, 64, false, 0.5F}}) {
    check_problem(problem);
  }
}

TEST_P(Attention, FewerKeyHeads) {
  for (const Problem& problem : {Problem{9, 9, 6, true, 0, 1, 4, 2},
                                 {40, 40, 128, true, 0, 1, 2, 2},
                                 {2, 30, 64, false, 0, 1, 3, 3}}) {
    check_problem(problem);
  }
}

TEST_P(Attention, SlidingWindow) {
  for (Problem problem :
       {Problem{.query_count = 135, .key_count = 135, .head_size = 64, .window = 50},
        {.query_count = 20, .key_count = 110, .head_size = 128, .dropout = 0.25F, .window = 19},
        {.query_count = 9, .key_count = 9, .head_size = 8, .window = 1},
        {.query_count = 2, .key_count = 300, .head_size = 16, .window = 290}}) {
    problem.batch = problem.head_count = 1;
    check_problem(problem);
  }
}

TEST_P(Attention, PackedExamples) {
  for (const Problem& problem : {Problem{4, 4, 8, true, 0, 2, 1, 1, 0, {2, 3}},
                                 {70, 70, 64, true, 0.25F, 1, 2, 2, 40, {5, 1, 58}},
                                 {35, 35, 128, true, 0, 2, 1, 1, 0, {17, 30}}}) {
    check_problem(problem);
  }
}

TEST_P(Attention, KeysAfterTheQuery) {
  for (const Problem& problem :
       {Problem{.query_count = 9, .key_count = 9, .head_size = 8, .window = 3, .lookahead = 2},
        {.query_count = 150,
         .key_count = 150,
         .head_size = 64,
         .batch = 1,
         .head_count = 1,
         .example_lengths = {5, 1, 90},
         .lookahead = 150,
         .has_reach = true},
        {.query_count = 70,
         .key_count = 70,
         .head_size = 32,
         .head_count = 1,
         .window = 9,
         .example_lengths = {17, 53},
         .lookahead = 8,
         .has_reach = true}}) {
    check_problem(problem);
  }
}

TEST_P(Attention, Packed) {
  for (const Problem& problem : {Problem{21, 21, 12}, {72, 72, 64, true, 0.25F, 3}}) {
    const Shape shape = problem.shape(problem.query_count);
    check({.operands = {{{shape[0], shape[1], 3, shape[2], shape[3]}, -1.5, 1.5}},
           .op =
               [&](const Tensors& x) {
                 return packed_attention(x[0], problem.options(x[0].device()));
               },
           .reference =
               [&](const Arrays& x) {
                 const auto part = [&](int64_t which) {
                   return tabulate(
                       shape, [&](auto& i) { return x[0].at({i[0], i[1], which, i[2], i[3]}); });
                 };
                 return attend(problem, part(0), part(1), part(2));
               },
           .least_scale = least_scale,
           .small_binding_bytes = problem.binding_bytes()});
  }
}

TEST_P(Attention, ScoresBeyondTheRangeOfF16StayFinite) {
  if (!device().info().stores_f16) GTEST_SKIP() << "the device does not store f16";
  for (const int64_t time : {1, 40}) {
    const Tensor x = full(checked_device(), {1, time, 1, 128}, 32, DType::f16);
    EXPECT_THAT(attention(x, x, x, {.causal = true}).to_floats(), Each(32));
  }
}

}  // namespace
}  // namespace ingot::testing
