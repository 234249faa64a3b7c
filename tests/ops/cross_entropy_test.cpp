#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "harness.h"
#include "ingot/graph.h"
#include "row_shapes.h"

namespace ingot::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::IsNan;

/// `logits` is a matrix.
Array losses_of(const Array& logits, const Array& targets, const CrossEntropyOptions& options) {
  const int64_t width = logits.shape.back();
  Array losses(targets.shape);
  double counted = 0;
  map_rows(logits, [&](std::span<double> row, int64_t index) {
    const auto target = static_cast<int32_t>(targets.values[index]);
    if (target == options.ignore_index) return;
    const double mean = std::reduce(row.begin(), row.end()) / static_cast<double>(width);
    losses.values[index] =
        log_sum_exp(row) - std::lerp(row[target], mean, double{options.label_smoothing});
    ++counted;
  });
  if (options.reduction == LossReduction::none) return losses;
  const double total = std::reduce(losses.values.begin(), losses.values.end());
  return tabulate(
      {}, [&](auto&) { return options.reduction == LossReduction::sum ? total : total / counted; });
}

class CrossEntropy : public OpTest {
 protected:
  static void check_shape(const Shape& shape, const CrossEntropyOptions& options) {
    check(
        {.operands = {{shape, -4, 4},
                      ids({shape.begin(), shape.end() - 1}, 0, static_cast<double>(shape.back()))},
         .op = [&](const Tensors& x) { return cross_entropy(x[0], x[1], options); },
         .reference = [&](const Arrays& x) { return losses_of(x[0], x[1], options); },
         .small_binding_bytes = binding_for(shape)});
  }
};
INSTANTIATE_ON_DEVICES(CrossEntropy);

TEST_P(CrossEntropy, EveryWidth) {
  for (const Shape& shape : held_shapes) check_shape(shape, {.reduction = LossReduction::none});
}

TEST_P(CrossEntropy, ManyRowsAreTakenInStretches) {
  for (const int64_t width : {1024, 1031})
    check_shape({4 * device().info().compute_units, width}, {});
}

TEST_P(CrossEntropy, ReductionsWithSmoothingAndAnIgnoredId) {
  for (const LossReduction reduction : {LossReduction::mean, LossReduction::sum}) {
    for (const Shape& shape : {Shape{6000, 3}, {7, 1025}, {2, 16385}})
      check_shape(shape, {reduction, 2, 0.25F});
  }
}

TEST_P(CrossEntropy, FusedWithTheProjectionInChunks) {
  for (const auto& [count, vocabulary, chunk_bytes] :
       std::vector<std::array<int64_t, 3>>{{3, 5, 1}, {75, 131, 20000}, {40, 65, 1 << 20}}) {
    const CrossEntropyOptions options{.ignore_index = 1, .label_smoothing = 0.125F};
    check({.operands = {{{count, 24}},
                        {{vocabulary, 24}, -0.25, 0.25},
                        ids({count}, 0, static_cast<double>(vocabulary))},
           .op =
               [&](const Tensors& x) {
                 return linear_cross_entropy(x[0], x[1], x[2], options, chunk_bytes) * 3;
               },
           .reference =
               [&](const Arrays& x) {
                 const Array logits = tabulate({count, vocabulary}, [&](auto& i) {
                   return std::inner_product(&x[0].values[i[0] * 24], &x[0].values[i[0] * 24] + 24,
                                             &x[1].values[i[1] * 24], 0.0);
                 });
                 return map(losses_of(logits, x[2], options), [](double loss) { return 3 * loss; });
               }});
  }
}

TEST_P(CrossEntropy, TheFusedProjectionNeverHoldsAllItsLogits) {
  const Tensor x = zeros(device(), {4096, 8}).require_grad();
  const Tensor weight = zeros(device(), {4096, 8}).require_grad();
  const Tensor targets = zeros(device(), {4096}, DType::i32);
  const Graph graph = Graph::capture(
      device(), [&] { linear_cross_entropy(x, weight, targets, {}, 1 << 20).backward(); });
  EXPECT_LT(graph.memory_bytes(), 4096 * 4096 * sizeof(float) / 16);
}

TEST_P(CrossEntropy, OnlyTheFirstOfEqualMaximaIsCorrect) {
  const Tensor logits = broadcast_to(floats({4}, {1, 3, 3, 0}), {4, 4});
  const TokenScores scores = score_tokens(logits, integers({4}, {0, 1, 2, ignored_target}));
  EXPECT_THAT(scores.correct.to_floats(), ElementsAre(0, 1, 0, 0));
  EXPECT_THAT(scores.counted.to_floats(), ElementsAre(1, 1, 1, 0));
}

TEST_P(CrossEntropy, CorrectMeansTheFirstMaximumAmongTiesAndExtremes) {
  using Limits = std::numeric_limits<float>;
  const std::array levels{-Limits::infinity(), Limits::lowest(), -1.0F, 0.0F, 2.0F, 3.0F};
  constexpr int64_t count = 48;
  std::mt19937 dice(1);
  for (const int64_t width : {3, 64, 601, 9000}) {
    std::vector<float> values;
    std::vector<int32_t> targets;
    std::vector<float> expected;
    for (int64_t row = 0; row < count; ++row) {
      const size_t top = row % levels.size();
      std::vector own(width, levels[top == 0 ? 0 : dice() % top]);
      const std::array peaks{dice() % width, dice() % width};
      for (const auto column : peaks) own[column] = levels[top];
      targets.push_back(static_cast<int32_t>(row % 5 == 0 ? 0 : peaks[0]));
      // A row that is masked throughout has no first choice.
      const bool is_first = std::ranges::max_element(own) - own.begin() == targets.back();
      expected.push_back(is_first && levels[top] > Limits::lowest() ? 1 : 0);
      values.insert(values.end(), own.begin(), own.end());
    }
    const TokenScores scores =
        score_tokens(floats({count, width}, values), integers({count}, targets));
    EXPECT_EQ(scores.correct.to_floats(), expected) << width;
  }
}

TEST_P(CrossEntropy, WithEveryTargetIgnoredItIsZero) {
  const Tensor logits = full(checked_device(), {2, 9}, 3).require_grad();
  const Tensor loss = cross_entropy(logits, integers({2}, {ignored_target, ignored_target}));
  loss.backward();
  EXPECT_EQ(loss.item(), 0);
  EXPECT_THAT(logits.grad().to_floats(), Each(0));
}

TEST_P(CrossEntropy, ATargetOutsideTheVocabularyGivesNanForItsRowAlone) {
  const Tensor logits = zeros(checked_device(), {4, 8}).require_grad();
  const Tensor losses = score_tokens(logits, integers({4}, {8, 7, -1, 2000000000})).losses;
  sum(losses).backward();
  EXPECT_THAT(losses.to_floats(),
              ElementsAre(IsNan(), FloatNear(std::log(8.0F), 1e-6F), IsNan(), IsNan()));
  EXPECT_FLOAT_EQ(logits.grad().to_floats()[8], 0.125F);
}

}  // namespace
}  // namespace ingot::testing
