// Ops over the last dimension.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "harness.h"

namespace ingot::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatEq;
using ::testing::FloatNear;
using ::testing::IsNan;

constexpr float infinity = std::numeric_limits<float>::infinity();

// Around the widths at which a row takes more threads, and more than a subgroup.
const std::vector<Shape> row_shapes{{3, 1},     {300, 7},  {70, 33}, {2, 5, 256},
                                    {40, 1025}, {3, 4099}, {2, 9001}};

Array normalised(const Arrays& x, bool centered) {
  return map_rows(x[0], [&](std::span<double> row, int64_t) {
    const auto width = static_cast<double>(row.size());
    double mean = 0;
    double variance = 0;
    for (const double value : row) mean += centered ? value / width : 0;
    for (const double value : row) variance += (value - mean) * (value - mean) / width;
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = (row[i] - mean) / std::sqrt(variance + 1e-3F) * x[1].values[i] +
               (x.size() > 2 ? x[2].values[i] : 0);
    }
  });
}

Array log_probabilities(const Array& x) {
  return map_rows(x, [](std::span<double> row, int64_t) {
    const double shift = log_sum_exp(row);
    for (double& value : row) value -= shift;
  });
}

class Rows : public OpTest {};
INSTANTIATE_ON_DEVICES(Rows);

TEST_P(Rows, Softmax) {
  for (const Shape& shape : row_shapes) {
    check({.operands = {{shape, -4, 4}},
           .op = [](const Tensors& x) { return softmax(x[0]); },
           .reference =
               [](const Arrays& x) {
                 return map(log_probabilities(x[0]), [](double value) { return std::exp(value); });
               },
           // The gradient is a difference of terms as large as the probabilities.
           .least_scale = 2.0 / static_cast<double>(shape.back())});
  }
}

TEST_P(Rows, LogSoftmax) {
  for (const Shape& shape : row_shapes) {
    check({.operands = {{shape, -2, 2}},
           .op = [](const Tensors& x) { return log_softmax(x[0]); },
           .reference = [](const Arrays& x) { return log_probabilities(x[0]); },
           // The gradient is made from the rounded outputs, which are about this large.
           .least_scale = std::log(shape.back())});
  }
}

TEST_P(Rows, LayerNorm) {
  for (const Shape& shape : row_shapes) {
    check({.operands = {{shape, 1, 5}, weight({shape.back()}), weight({shape.back()})},
           .op = [](const Tensors& x) { return layer_norm(x[0], x[1], x[2], 1e-3F); },
           .reference = [](const Arrays& x) { return normalised(x, true); },
           .least_scale = shape.back() == 1 ? 1.0 : 0.0});
  }
}

TEST_P(Rows, RmsNorm) {
  for (const Shape& shape : row_shapes) {
    check({.operands = {{shape, -2, 3}, weight({shape.back()})},
           .op = [](const Tensors& x) { return rms_norm(x[0], x[1], 1e-3F); },
           .reference = [](const Arrays& x) { return normalised(x, false); },
           .least_scale = shape.back() == 1 ? 1.0 : 0.0});
  }
}

TEST_P(Rows, CrossEntropyOfEachRow) {
  for (const Shape& shape : row_shapes) {
    const Shape rows(shape.begin(), shape.end() - 1);
    check({.operands = {{shape, -4, 4}, ids(rows, 0, static_cast<double>(shape.back()))},
           .op = [](const Tensors& x) { return score_tokens(x[0], x[1]).losses; },
           .reference =
               [&](const Arrays& x) {
                 const Array all = log_probabilities(x[0]);
                 return tabulate(rows, [&](Shape i) {
                   i.push_back(static_cast<int64_t>(x[1].at(i)));
                   return -all.at(i);
                 });
               }});
  }
}

TEST_P(Rows, CrossEntropyIsTheMeanOverCountedTargets) {
  const std::vector<int32_t> targets{4, ignored_target, 0, 64, ignored_target};
  check({.operands = {{{5, 65}, -4, 4}},
         .op =
             [&](const Tensors& x) {
               return cross_entropy(x[0], Tensor::from_ids(x[0].device(), {5}, targets));
             },
         .reference =
             [](const Arrays& x) {
               const Array all = log_probabilities(x[0]);
               return tabulate({}, [&](auto&) {
                 return -(all.at({0, 4}) + all.at({2, 0}) + all.at({3, 64})) / 3;
               });
             }});
}

TEST_P(Rows, OnlyTheFirstOfEqualMaximaIsCorrect) {
  const Tensor logits = broadcast_to(floats({4}, {1, 3, 3, 0}), {4, 4});
  const TokenScores scores = score_tokens(logits, integers({4}, {0, 1, 2, ignored_target}));
  EXPECT_THAT(scores.correct.to_floats(), ElementsAre(0, 1, 0, 0));
  EXPECT_THAT(scores.counted.to_floats(), ElementsAre(1, 1, 1, 0));
}

TEST_P(Rows, AWhollyMaskedRowGivesZerosAndNoGradient) {
  for (const DType dtype : dtypes()) {
    for (const auto& [op, expected] : {std::pair{&softmax, 0.0F}, {&log_softmax, -infinity}}) {
      const Tensor x = floats({2, 300}, std::vector(600, -infinity), dtype).require_grad();
      const Tensor y = op(x);
      sum(y).backward();
      EXPECT_THAT(y.to_floats(), Each(expected));
      EXPECT_THAT(x.grad().to_floats(), Each(0));
    }
  }
}

TEST_P(Rows, SoftmaxSurvivesALongRunOfMinusInfinity) {
  std::vector values(4096, -infinity);
  values.resize(4098, 0);
  for (const DType dtype : dtypes()) {
    const Tensor y = softmax(floats({4098}, values, dtype));
    EXPECT_THAT(slice(y, 0, 0, 4096).to_floats(), Each(0));
    EXPECT_THAT(slice(y, 0, 4096, 4098).to_floats(), Each(FloatEq(0.5F)));
  }
}

TEST_P(Rows, SoftmaxOfZerosIsUniform) {
  for (const int64_t width : {1, 31, 781, 50257}) {
    EXPECT_THAT(softmax(zeros(checked_device(), {2, width})).to_floats(),
                Each(FloatEq(1 / static_cast<float>(width))));
  }
}

TEST_P(Rows, CrossEntropyWithEveryTargetIgnoredIsZero) {
  const Tensor logits = full(checked_device(), {2, 9}, 3).require_grad();
  const Tensor loss = cross_entropy(logits, integers({2}, {ignored_target, ignored_target}));
  loss.backward();
  EXPECT_EQ(loss.item(), 0);
  EXPECT_THAT(logits.grad().to_floats(), Each(0));
}

TEST_P(Rows, ATargetOutsideTheVocabularyGivesNanForItsRowAlone) {
  const Tensor logits = zeros(checked_device(), {4, 8}).require_grad();
  const Tensor losses = score_tokens(logits, integers({4}, {8, 7, -1, 2000000000})).losses;
  sum(losses).backward();
  EXPECT_THAT(losses.to_floats(),
              ElementsAre(IsNan(), FloatNear(std::log(8.0F), 1e-6F), IsNan(), IsNan()));
  EXPECT_FLOAT_EQ(logits.grad().to_floats()[8], 0.125F);
}

}  // namespace
}  // namespace ingot::testing
