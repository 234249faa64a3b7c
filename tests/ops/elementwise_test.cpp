#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "core/philox.h"
#include "harness.h"
#include "support/errors.h"

namespace ingot::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;

class Elementwise : public OpTest {
 protected:
  template <typename Operation>
  static void check_binary(Operation operation) {
    const std::vector<std::array<Shape, 3>> shapes{
        {{{}, {}, {}}},
        {{{40003}, {40003}, {40003}}},
        {{{5, 33}, {33}, {5, 33}}},
        {{{3, 1, 9}, {7, 1}, {3, 7, 9}}},
        {{{2, 1, 3, 1, 2, 1}, {3, 1, 2, 1, 5}, {2, 3, 3, 2, 2, 5}}},
        {{{0, 4}, {4}, {0, 4}}}};
    for (const auto& [left, right, result] : shapes) {
      check({.operands = {{left, 0.5, 2}, {right, 3, 4}},
             .op = [&](const Tensors& x) { return operation(x[0], x[1]); },
             .reference =
                 [&](const Arrays& x) {
                   return tabulate(result,
                                   [&](auto& i) { return operation(x[0].at(i), x[1].at(i)); });
                 }});
    }
    check({.operands = {{{3, 11}}},
           .op = [&](const Tensors& x) { return operation(x[0], 1.5F); },
           .reference =
               [&](const Arrays& x) {
                 return map(x[0], [&](double value) { return operation(value, 1.5); });
               }});
  }

  static void check_curve(const std::function<Tensor(const Tensor&)>& op,
                          const std::function<double(double)>& curve) {
    for (const Shape& shape : {Shape{7}, Shape{3, 12001}}) {
      check({.operands = {{shape, -6, 6}},
             .op = [&](const Tensors& x) { return op(x[0]); },
             .reference = [&](const Arrays& x) { return map(x[0], curve); }});
    }
  }
};
INSTANTIATE_ON_DEVICES(Elementwise);

TEST_P(Elementwise, Add) { check_binary(std::plus{}); }
TEST_P(Elementwise, Subtract) { check_binary(std::minus{}); }
TEST_P(Elementwise, Multiply) { check_binary(std::multiplies{}); }
TEST_P(Elementwise, Divide) { check_binary(std::divides{}); }

TEST_P(Elementwise, AWeightOfAnotherTypeGivesF32) {
  check({.operands = {{{6, 17}}, weight({17})},
         .op = [](const Tensors& x) { return x[0] * x[1]; },
         .reference =
             [](const Arrays& x) {
               return tabulate({6, 17}, [&](auto& i) { return x[0].at(i) * x[1].at(i); });
             }});
}

TEST_P(Elementwise, Gelu) {
  check_curve(gelu, [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; });
}

TEST_P(Elementwise, GeluTanh) {
  check_curve(gelu_tanh, [](double x) {
    return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
  });
}

TEST_P(Elementwise, Silu) {
  check_curve(silu, [](double x) { return x / (1 + std::exp(-x)); });
}

TEST_P(Elementwise, Relu) {
  check_curve(relu, [](double x) { return std::max(x, 0.0); });
  check_curve([](const Tensor& x) { return leaky_relu(x, 0.25F); },
              [](double x) { return std::max(x, x / 4); });
}

TEST_P(Elementwise, GeluDoesNotOverflowFarFromZero) {
  for (const auto& op : {gelu, gelu_tanh}) {
    const Tensor x = floats({4}, {-13.24F, 50, -1e4F, 1e4F}).require_grad();
    const Tensor y = op(x);
    sum(y).backward();
    const auto zero = FloatNear(0, 1e-6F);
    EXPECT_THAT(y.to_floats(),
                ElementsAre(zero, FloatNear(50, 1e-5F), zero, FloatNear(1e4, 1e-2F)));
    EXPECT_THAT(x.grad().to_floats(),
                ElementsAre(zero, FloatNear(1, 1e-6F), zero, FloatNear(1, 1e-6F)));
  }
}

TEST_P(Elementwise, DropoutDrawsTheSameMaskOnEveryDevice) {
  constexpr uint64_t seed = 0x123456789A;
  check({.operands = {{{40003}}},
         .op =
             [](const Tensors& x) {
               return dropout(x[0], 0.25F, Random(x[0].device(), seed).next().with_stream(5));
             },
         .reference =
             [](const Arrays& x) {
               return tabulate(x[0].shape, [&](auto& i) {
                 return x[0].at(i) * dropout_factor(seed, 5, 0.25, 0, i[0]);
               });
             }});
}

TEST_P(Elementwise, NormalDrawsHaveTheRightMomentsAndEqualTheCpus) {
  constexpr int count = 100001;
  const Random random(device({.max_binding_bytes = 64 << 10, .check_memory = true}), 7);
  const std::vector<float> drawn = random_normal({count}, random.next(), 2).to_floats();
  const std::vector<float> on_cpu =
      random_normal({count}, Random(shared_device("cpu"), 7).next(), 2).to_floats();
  std::array<double, 3> moments{};
  for (int i = 0; i < count; ++i) {
    // Vulkan allows sine and cosine an error of 2^-11.
    ASSERT_NEAR(drawn[i], on_cpu[i], 6e-3);
    moments[0] += drawn[i] / count;
    moments[1] += std::pow(drawn[i], 2) / count;
    moments[2] += std::pow(drawn[i], 4) / count;
  }
  // Four standard errors each.
  EXPECT_NEAR(moments[0], 0, 0.026);
  EXPECT_NEAR(moments[1], 4, 0.072);
  EXPECT_NEAR(moments[2], 48, 2);
  EXPECT_NE(random_normal({count}, random.next(), 2).to_floats(), drawn);
}

TEST_P(Elementwise, ShapesThatDoNotBroadcastAreNamed) {
  EXPECT_THAT(error_from([] { zeros(device(), {2, 3}) + zeros(device(), {4}); }),
              ::testing::AllOf(HasSubstr("add"), HasSubstr("[2, 3]"), HasSubstr("[4]")));
}

// The known answers of Random123.
TEST(Philox, GivesThePublishedWords) {
  EXPECT_THAT(philox(0, {}), ElementsAre(0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8));
  EXPECT_THAT(philox(0x299F31D0A4093822, {0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344}),
              ElementsAre(0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1));
}

}  // namespace
}  // namespace ingot::testing
