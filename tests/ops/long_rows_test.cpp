// Rows that no group can hold, through the interface that works in place.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <set>

#include "harness.h"
#include "ingot/rows.h"
#include "ops/shared/row_strategy.h"

namespace ingot::testing {
namespace {

class LongRows : public OpTest {
 protected:
  /// One row, which is split, and enough to fill the device, which are not.
  static std::vector<Shape> shapes() {
    const DeviceInfo info = device().info();
    const int64_t many = info.is_host ? 2 : info.compute_units;
    std::vector<Shape> all{{1, 50257}, {1, 262144}, {2, 262147}, {many, 8193}};
    if (info.max_cluster_size > 1) {
      all.insert(all.end(), {{many / 2, 32769},
                             {many / 8 + 1, 131073},
                             {many / 8 + 1, 262144},
                             {many / 8 + 1, 262147}});
    }
    return all;
  }
};
INSTANTIATE_ON_DEVICES(LongRows);

TEST_P(LongRows, TheTestedShapesReachEveryStrategy) {
  const DeviceInfo info = device().info();
  if (info.is_host) GTEST_SKIP() << "the CPU gives each row to one thread";
  std::set<RowStrategy> reached;
  for (const Shape& shape : shapes())
    reached.insert(plan_rows({Tensor::empty(device(), shape).view()}).strategy);
  std::set expected{RowStrategy::online, RowStrategy::split};
  if (info.max_cluster_size > 1) expected.insert(RowStrategy::cluster);
  EXPECT_EQ(reached, expected);
}

// Softmax's values, and then its gradient for an upstream gradient of x, each over its input.
TEST_P(LongRows, SoftmaxAndItsGradientInPlace) {
  for (const Shape& shape : shapes()) {
    check({.operands = {{shape, -1, 1}},
           .op =
               [](const Tensors& x) {
                 const Tensor y = x[0] * 1;
                 rows::log_softmax(y, y);
                 rows::log_softmax_backward(y, x[0], x[0]);
                 return concatenate({y, x[0] * 8}, 0);
               },
           .reference =
               [](const Arrays& x) {
                 Array both = map_rows(x[0], [](std::span<double> row, int64_t) {
                   const double shift = log_sum_exp(row);
                   for (double& value : row) value -= shift;
                 });
                 const Array gradient = map_rows(x[0], [](std::span<double> row, int64_t) {
                   const double shift = log_sum_exp(row);
                   const double total = std::reduce(row.begin(), row.end());
                   for (double& value : row) value = 8 * (value - std::exp(value - shift) * total);
                 });
                 both.values.insert(both.values.end(), gradient.values.begin(),
                                    gradient.values.end());
                 both.shape[0] *= 2;
                 return both;
               },
           .has_gradient = false,
           .small_binding_bytes = 2 << 20});
  }
}

// The gradient overwrites the logits; the last column of the result is the loss.
TEST_P(LongRows, FusedCrossEntropy) {
  for (const Shape& shape : shapes()) {
    const auto width = static_cast<double>(shape[1]);
    check({.operands = {{shape, -1, 1}, ids({shape[0]}, 0, width)},
           .op =
               [&](const Tensors& x) {
                 const Tensor scores = Tensor::empty(x[0].device(), {shape[0], 4});
                 rows::cross_entropy_fused(x[0], x[1], scores, 32768, {.label_smoothing = 0.125F});
                 return concatenate({cast(x[0], DType::f32), slice(scores, 1, 0, 1)}, 1);
               },
           .reference =
               [&](const Arrays& x) {
                 std::vector<double> losses;
                 const Array gradients = map_rows(x[0], [&](std::span<double> row, int64_t index) {
                   const auto target = static_cast<size_t>(x[1].values[index]);
                   const double shift = log_sum_exp(row);
                   losses.push_back(shift - 0.875 * row[target] -
                                    0.125 * std::reduce(row.begin(), row.end()) / width);
                   for (double& value : row)
                     value = 32768 * (std::exp(value - shift) - 0.125 / width);
                   row[target] -= 32768 * 0.875;
                 });
                 return tabulate({shape[0], shape[1] + 1}, [&](auto& i) {
                   return i[1] < shape[1] ? gradients.at(i) : losses[i[0]];
                 });
               },
           .has_gradient = false,
           .most_scale = 32768 / width,
           .small_binding_bytes = 2 << 20});
  }
}

TEST_P(LongRows, ASeparateGradientAndTheFirstOfEqualMaxima) {
  for (const Shape& shape : shapes()) {
    const auto last = static_cast<int32_t>(shape[1] - 1);
    const Tensor logits = zeros(checked_device(), shape).require_grad();
    for (const int64_t column : {7, last})
      copy_into(slice(logits.detach(), 1, column, column + 1), floats({}, {1}));
    for (const int32_t target : {7, last, 8}) {
      const TokenScores scores =
          score_tokens(logits, integers({shape[0]}, std::vector(shape[0], target)));
      EXPECT_THAT(scores.correct.to_floats(), ::testing::Each(target == 7));
      if (target == last) sum(scores.losses).backward();
    }
    const double share = 1 / (last - 1 + 2 * std::exp(1));
    const std::vector<float> gradient = logits.grad().to_floats();
    EXPECT_NEAR(gradient.back(), std::exp(1) * share - 1, 1e-6);
    EXPECT_NEAR(gradient[shape[1] / 2], share, 1e-5 * share);
  }
}

}  // namespace
}  // namespace ingot::testing
