#include "ingot/rope.h"

#include <gmock/gmock.h>

#include <cmath>

#include "harness.h"
#include "support/errors.h"

namespace ingot::testing {
namespace {

using ::testing::HasSubstr;

class Rope : public OpTest {
 protected:
  static void check_rope(const Shape& shape, const Operand& positions, double theta,
                         float amplitude = 1) {
    const int64_t pairs = shape[3] / 2;
    const std::vector<float> frequencies = RopeConfig{.theta = theta}.frequencies(shape[3]);
    const auto turn = [&](const Arrays& x, const Shape& i) {
      const double angle = x[1].at({i[0], i[1]}) * frequencies[i[3] % pairs];
      const double partner = x[0].at({i[0], i[1], i[2], (i[3] + pairs) % shape[3]});
      return amplitude *
             (x[0].at(i) * std::cos(angle) + (i[3] < pairs ? -partner : partner) * std::sin(angle));
    };
    check({.operands = {{shape}, positions},
           .op =
               [&](const Tensors& x) {
                 return rope(x[0], x[1], Tensor::from_floats(x[0].device(), {pairs}, frequencies),
                             amplitude);
               },
           .reference =
               [&](const Arrays& x) {
                 return tabulate(shape, [&](const Shape& i) { return turn(x, i); });
               },
           .small_binding_bytes = 8 << 10});
  }
};
INSTANTIATE_ON_DEVICES(Rope);

TEST_P(Rope, AnyEvenHeadSize) {
  check_rope({1, 1, 1, 2}, ids({1}, 1, 9), 1e4);
  check_rope({2, 7, 5, 20}, ids({7}, 0, 50), 1e4, 1.2F);
  check_rope({3, 9, 6, 64}, ids({3, 9}, -100, 100), 1e4);
}

TEST_P(Rope, FarPositionsAreAsAccurateAsNearOnes) {
  check_rope({1, 20, 1, 128}, ids({20}, 1e5, 2e5), 5e5);
  check_rope({1, 20, 1, 64}, ids({20}, 1e7, 2e9), 1e12);
}

TEST(RopeFrequencies, Llama3SlowsOnlyTheLowOnes) {
  const RopeConfig config{
      .theta = 5e5, .scaling = RopeScaling::llama3, .factor = 8, .original_context = 8192};
  const std::vector<float> frequencies = config.frequencies(128);
  EXPECT_EQ(frequencies.front(), 1);
  EXPECT_NEAR(frequencies.back(), 3.069e-7, 1e-10);
}

TEST(RopeFrequencies, WhatTheKernelCannotTurnIsRefused) {
  EXPECT_THAT(error_from([] { RopeConfig{}.frequencies(7); }), HasSubstr("even head size"));
  EXPECT_THAT(error_from([] { RopeConfig{.theta = 1e-3}.frequencies(8); }),
              HasSubstr("between 0 and 4"));
}

}  // namespace
}  // namespace ingot::testing
