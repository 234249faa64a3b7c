#include <algorithm>
#include <cmath>
#include <random>

#include "harness.h"
#include "ingot/autograd.h"
#include "ingot/gated.h"
#include "ops/fp8/products.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

double value_of_fp8(std::byte code) {
  const auto bits = std::to_integer<int>(code);
  const int exponent = bits >> 3 & 15;
  const double size = std::ldexp((bits & 7) + (exponent > 0 ? 8 : 0), std::max(exponent, 1) - 10);
  return bits > 127 ? -size : size;
}

class Fp8Training : public OpTest {
 protected:
  void SetUp() override {
    OpTest::SetUp();
    if (!IsSkipped() && !checked_device().info().supports(DType::fp8))
      GTEST_SKIP() << "the device has no fp8";
  }

  Tensor draw(const Device& device, const Shape& shape, float size, DType dtype = DType::bf16) {
    std::vector<float> values(element_count(shape));
    for (float& value : values) value = size * std::normal_distribution<float>()(engine_);
    return Tensor::from_floats(device, shape, values, dtype);
  }

  /// Each value is the nearest that the scale allows, and the largest takes the whole range.
  static void expect_narrowed(const Narrowed& narrowed, const std::vector<float>& expected) {
    const std::vector<std::byte> rows = Tensor(narrowed.rows.bytes).to_bytes();
    const std::vector<std::byte> columns = Tensor(narrowed.columns.bytes).to_bytes();
    const double scale = Tensor(narrowed.rows.scale).to_floats()[0];
    const int64_t width = narrowed.rows.bytes.shape[1];
    const int64_t padded = narrowed.columns.bytes.shape[1];
    ASSERT_EQ(rows.size(), expected.size());
    double largest = 0;
    for (int64_t i = 0; i < padded * width; ++i) {
      const std::byte turned = columns[i % width * padded + i / width];
      ASSERT_EQ(turned, i < std::ssize(rows) ? rows[i] : std::byte{}) << i;
      if (i >= std::ssize(rows)) continue;
      const double wanted = expected[i] / scale;
      const double half_step = std::ldexp(1, std::ilogb(std::max(std::abs(wanted), 0x1p-6)) - 4);
      ASSERT_NEAR(value_of_fp8(rows[i]), wanted, 1.001 * half_step) << i;
      largest = std::max(largest, std::abs(wanted));
    }
    EXPECT_NEAR(largest, 448, 0.01);
  }

  /// The result and the operands' gradients, with fp8 and then without.
  void expect_close(const Tensors& operands, const std::function<Tensor(bool)>& op) {
    const Tensor upstream = draw(operands[0].device(), op(false).shape(), 1e-6F);
    const auto results = [&](bool in_fp8) {
      const Tensor y = op(in_fp8);
      sum(y * upstream).backward();
      std::vector<std::vector<float>> all{y.to_floats()};
      for (const Tensor& it : operands) all.push_back(take_gradient(it).to_floats());
      return all;
    };
    const auto actual = results(true);
    const auto expected = results(false);
    // Each rounded operand adds 2.7% in quadrature, and a gradient has been through up to eight.
    for (size_t i = 0; i < actual.size(); ++i)
      EXPECT_LT(relative_error(actual[i], expected[i]), 0.08) << i;
    EXPECT_GT(relative_error(actual[0], expected[0]), 0.01);
  }

 private:
  std::mt19937 engine_{7};
};
INSTANTIATE_ON_DEVICES(Fp8Training);

TEST_P(Fp8Training, RowsAndColumnsHoldTheNearestValues) {
  for (const size_t binding_bytes : {0, 80 << 10}) {
    const Device own = device({.max_binding_bytes = binding_bytes, .check_memory = true});
    for (const int64_t row_count : {1, 40, 144}) {
      const Tensor first = draw(own, {16, 144}, 3e-5F, DType::f32);
      const Tensor second = draw(own, {row_count, 144}, 1e-5F);
      expect_narrowed(narrow({first.view(), second.view()}, {true, true}),
                      concatenate({first, cast(second, DType::f32)}, 0).to_floats());
    }
    own.synchronize();
  }
}

TEST_P(Fp8Training, SwiGluAndItsGradientAreNarrowedAsTheyAreComputed) {
  const Tensor halves = draw(checked_device(), {150, 2 * 144}, 3);
  const Tensor upstream = draw(checked_device(), {150, 144}, 1);
  const Tensor exact = cast(halves, DType::f32).require_grad();
  const Tensor y = swiglu(slice(exact, 1, 0, 144), slice(exact, 1, 144, 288));
  sum(y * cast(upstream, DType::f32)).backward();
  expect_narrowed(narrow_swiglu(halves.view(), {}, {true, true}), y.to_floats());
  expect_narrowed(narrow_swiglu(halves.view(), upstream.view(), {true, true}),
                  exact.grad().to_floats());
}

TEST_P(Fp8Training, ZerosStayZerosAndWhatIsNotFiniteShows) {
  const Tensor weight = draw(checked_device(), {128, 128}, 1);
  for (const float first : {0.0F, INFINITY, NAN}) {
    std::vector<float> values(128);
    values[0] = first;
    const Tensor x = floats({1, 128}, values, DType::bf16);
    const float y =
        linear_of_shared_input(x, weight, {}, {}, narrow_input(x, false)).to_floats()[0];
    EXPECT_TRUE(first == 0 ? y == 0 : !std::isfinite(y)) << first;
  }
}

TEST_P(Fp8Training, TrainedAndAdaptedLayersShareAnInput) {
  const Device own = checked_device();
  const Tensor frozen = draw(own, {144, 160}, 0.1F);
  const Tensors x{draw(own, {3, 67, 160}, 1).require_grad(),
                  draw(own, {144, 160}, 0.1F, DType::f32).require_grad(),
                  draw(own, {144, 160}, 0.1F).require_grad(),
                  draw(own, {144}, 1, DType::f32).require_grad(),
                  draw(own, {8, 160}, 0.1F, DType::f32).require_grad(),
                  draw(own, {144, 8}, 0.1F, DType::f32).require_grad()};
  expect_close(x, [&](bool in_fp8) {
    const LowRank change{x[4], x[5], 2};
    if (!in_fp8)
      return linear(x[0], x[1], x[3]) + linear(x[0], x[2]) +
             frozen_linear(x[0], frozen, {}, change);
    const Narrowed input = narrow_input(x[0], true);
    return linear_of_shared_input(x[0], x[1], x[3], {}, input) +
           linear_of_shared_input(x[0], x[2], {}, {}, input) +
           linear_of_shared_input(x[0], frozen, {}, change, input);
  });
}

TEST_P(Fp8Training, SwiGluLayers) {
  const Device own = checked_device();
  const Tensors x{draw(own, {201, 128}, 1).require_grad(),
                  draw(own, {272, 128}, 0.05F, DType::f32).require_grad(),
                  draw(own, {272, 128}, 0.1F, DType::f32).require_grad(),
                  draw(own, {128, 272}, 0.1F, DType::f32).require_grad()};
  expect_close(x, [&](bool in_fp8) {
    return in_fp8 ? swiglu_layers_in_fp8(x[0], {x[1], x[2]}, x[3])
                  : linear(swiglu(linear(x[0], x[1]), linear(x[0], x[2])), x[3]);
  });
}

}  // namespace
}  // namespace ingot::testing
