// The C interface, on memory that the library did not allocate for the call.
#include <gmock/gmock.h>

#include "core/pool.h"
#include "core/runtime.h"
#include "core/view.h"
#include "harness.h"
#include "ingot/c/rows.h"
#include "ingot/rows.h"
#include "support/errors.h"

namespace ingot::testing {
namespace {

using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

constexpr int64_t count = 6;
constexpr int64_t width = 37;
constexpr int64_t stride = 41;

/// Compares each C function on host arrays with the op of the same name, which the harness checks.
class CInterface : public ::testing::Test {
 protected:
  CInterface() { EXPECT_EQ(ingot_device_open("cpu", 2, &rows.device), 0); }
  ~CInterface() override { ingot_device_close(rows.device); }

  std::vector<float> draw(int64_t size) const {
    return random_normal({size}, random.next()).to_floats();
  }

  /// Starts one element in, and so off any alignment.
  static ingot_matrix matrix(const std::vector<float>& array) { return {array.data() + 1, stride}; }
  Tensor copy_of(std::vector<float>& array) const {
    return Tensor::borrow(cpu, array.data() + 1, {count, width}, DType::f32, {stride, 1}) * 1;
  }
  static void expect_equal(const std::vector<float>& actual, const Tensor& expected) {
    EXPECT_THAT(actual, Pointwise(FloatNear(1e-5F), expected.to_floats()));
  }

  Device cpu = shared_device("cpu");
  Random random{cpu, 1};
  ingot_rows rows{.dtype = INGOT_F32, .count = count, .width = width};
  std::vector<float> x = draw(count * stride);
  std::vector<float> dy = draw(count * stride);
};

TEST_F(CInterface, SoftmaxInPlaceLeavesWhatLiesBetweenRows) {
  std::vector<uint8_t> flags(3 * width, 1);
  flags[2] = flags[width + 5] = 0;
  const Tensor input = copy_of(x).require_grad();
  const Tensor expected = softmax(reshape(input, {2, 3, width}),
                                  {.scale = 2,
                                   .mask = Tensor::borrow(cpu, flags.data(), {3, width}, DType::u8),
                                   .causal = true});
  sum(reshape(expected, {count, width}) * copy_of(dy)).backward();

  const std::vector<float> before = x;
  const ingot_softmax_options options{
      .scale = 2, .query_count = 3, .mask = {flags.data()}, .mask_count = 3, .mask_is_boolean = 1};
  ASSERT_EQ(ingot_softmax(rows, matrix(x), matrix(x), &options), 0) << ingot_last_error();
  ASSERT_EQ(ingot_softmax_backward(rows, matrix(x), matrix(dy), matrix(dy), &options), 0);
  expect_equal(copy_of(x).to_floats(), expected);
  expect_equal(copy_of(dy).to_floats(), input.grad());
  for (int64_t i = 0; i < count * stride; ++i) {
    if (i % stride == 0 || i % stride > width) {
      ASSERT_EQ(x[i], before[i]);
    }
  }
}

TEST_F(CInterface, CrossEntropy) {
  const std::vector<int32_t> ids{0, 36, -1, 5, 5, 20};
  const Tensor input = copy_of(x).require_grad();
  const Tensor expected =
      cross_entropy(input, Tensor::from_ids(cpu, {count}, ids), {LossReduction::sum, -1, 0.1F});
  expected.backward();

  std::vector<ingot_score> scores(count);
  ingot_totals totals{};
  const std::vector<float> ones(count, 1);
  const ingot_targets targets{ids.data(), -1, 0.1F};
  ASSERT_EQ(ingot_cross_entropy(rows, matrix(x), targets, scores.data(), &totals), 0);
  ASSERT_EQ(ingot_cross_entropy_backward(rows, matrix(x), targets, scores.data(), ones.data(),
                                         matrix(dy)),
            0);
  expect_equal({totals.loss}, expected);
  expect_equal({totals.mean_loss}, expected / 5);
  expect_equal(copy_of(dy).to_floats(), input.grad());
}

TEST_F(CInterface, LayerNormWithAResidualStreamInPlace) {
  std::vector<float> stream = draw(count * stride);
  std::vector<float> carried = draw(count * stride);
  std::vector<float> weights = draw(2 * width);
  const Tensor input = copy_of(x).require_grad();
  const Tensor both = Tensor::from_floats(cpu, {2 * width}, weights).require_grad();
  const auto [total, expected] = add_layer_norm(input, copy_of(stream), slice(both, 0, 0, width),
                                                slice(both, 0, width, 2 * width));
  sum(expected * copy_of(dy) + total * copy_of(carried)).backward();

  std::vector<float> statistics(2 * count);
  std::vector<float> gradients(2 * width);
  std::vector<float> workspace(ingot_norm_workspace_size(rows.device, width));
  const ingot_norm norm{1, 0, 1e-5F, weights.data(), &weights[width], statistics.data()};
  ASSERT_EQ(ingot_norm_forward(rows, &norm, matrix(x), matrix(stream), matrix(x), matrix(stream)),
            0);
  ASSERT_EQ(
      ingot_norm_backward(rows, &norm, matrix(stream), matrix(dy), matrix(carried), matrix(carried),
                          gradients.data(), &gradients[width], workspace.data()),
      0);
  expect_equal(copy_of(x).to_floats(), expected);
  expect_equal(copy_of(carried).to_floats(), input.grad());
  expect_equal(gradients, both.grad());
}

TEST_F(CInterface, MistakesAreReportedAndNeverThrown) {
  const auto error_of = [](int status) {
    return std::string(status != 0 ? ingot_last_error() : "");
  };
  EXPECT_THAT(error_of(ingot_softmax(rows, matrix(x), {}, nullptr)), HasSubstr("absent"));
  EXPECT_THAT(error_of(ingot_softmax(rows, matrix(x), {x.data(), -1}, nullptr)),
              HasSubstr("strides"));
  EXPECT_THAT(error_of(ingot_norm_forward(rows, nullptr, {}, {}, {}, {})), HasSubstr("NULL"));
  EXPECT_THAT(error_of(ingot_cross_entropy(rows, matrix(x), {}, nullptr, nullptr)),
              HasSubstr("targets"));
  ingot_device* missing = nullptr;
  EXPECT_THAT(error_of(ingot_device_open("cuda:99", 0, &missing)), HasSubstr("unavailable"));
}

// A capture refuses any copy to or from the host and any wait, and counts what is allocated.
TEST(Borrowed, TheRowKernelsNeitherAllocateNorWait) {
  const Device cpu = shared_device("cpu");
  std::vector<float> values(300000);
  const Tensor x = Tensor::borrow(cpu, values.data(), {1, 300000});
  const Capture capture = cpu.runtime().capture([&] { rows::softmax(x, x); });
  EXPECT_EQ(capture.pool->size_bytes(), 0);
  EXPECT_EQ(capture.launches.size(), 1);
}

}  // namespace
}  // namespace ingot::testing
