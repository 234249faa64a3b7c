#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>

#include "core/dtype.h"
#include "core/view.h"
#include "ingot/autograd.h"
#include "ingot/ops.h"
#include "support/devices.h"
#include "support/errors.h"

namespace ingot::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Tensor scalar(float value) { return full(shared_device("cpu"), {}, value); }

TEST(Conversion, Every16BitValueSurvivesWideningAndNarrowing) {
  for (const DType dtype : {DType::bf16, DType::f16}) {
    for (uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
      auto stored = static_cast<uint16_t>(bits);
      float value = 0;
      widen(dtype, reinterpret_cast<std::byte*>(&stored), &value, 1);
      narrow(dtype, &value, reinterpret_cast<std::byte*>(&stored), 1);
      if (std::isnan(value)) continue;
      ASSERT_EQ(stored, bits);
    }
  }
}

TEST(Views, ReshapingAnyViewKeepsTheOrderOfItsElements) {
  std::vector<float> values(2 * 3 * 4 * 6);
  std::iota(values.begin(), values.end(), 0.0F);
  const Tensor whole = Tensor::from_floats(shared_device("cpu"), {2, 3, 4, 6}, values);
  for (uint32_t seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](int64_t end) { return static_cast<int>(random() % end); };
    Tensor x = transpose(whole, below(4), below(4));
    const int along = below(4);
    x = slice(x, along, below(x.size(along)), x.size(along));

    Shape shape;
    for (int64_t remaining = x.element_count(); remaining > 1; remaining /= shape.back()) {
      shape.push_back(std::gcd(remaining, 1 + below(remaining)));
    }
    ASSERT_EQ(reshape(x, shape).to_floats(), x.to_floats()) << "seed " << seed;
  }
}

TEST(Tape, GradientsAddUpOverUsesAndOverPasses) {
  const Tensor x = scalar(3).require_grad();
  const Tensor square = x * x;
  (square * square + square).backward();
  EXPECT_EQ(x.grad().item(), 4 * 27 + 6);
  (x * 2).backward();
  EXPECT_EQ(x.grad().item(), 116);
  x.clear_grad();
  EXPECT_FALSE(x.grad().defined());
}

TEST(Tape, NoGradAndDetachRecordNothing) {
  const Tensor x = scalar(3).require_grad();
  EXPECT_FALSE((x.detach() * 2).requires_grad());
  {
    const NoGrad no_grad;
    EXPECT_THAT(error_from([&] { (x * 2).backward(); }), HasSubstr("NoGrad"));
  }
  EXPECT_TRUE((x * 2).requires_grad());
}

TEST(Tape, ASecondPassOverTheSameTapeIsRefused) {
  const Tensor y = scalar(3).require_grad() * 2;
  y.backward();
  EXPECT_THAT(error_from([&] { y.backward(); }), HasSubstr("freed"));
}

TEST(Tape, ALongChainDoesNotOverflowTheStack) {
  const Tensor x = scalar(0).require_grad();
  Tensor y = x;
  for (int i = 0; i < 100000; ++i) y = y + 1;
  y.backward();
  EXPECT_EQ(x.grad().item(), 1);
}

TEST(Tape, AUsersOwnOpJoinsIt) {
  const Tensor x = scalar(3).require_grad();
  const Tensor y = x.detach() * 0;
  record(y, {x}, [](const Tensor& dy) { return Gradients{dy * 7}; });
  y.backward();
  EXPECT_EQ(x.grad().item(), 7);
}

TEST(Tensors, MisuseIsExplained) {
  const Tensor x = zeros(shared_device("cpu"), {2, 3});
  EXPECT_THAT(error_from([&] { x.write_floats(std::vector<float>(5)); }),
              HasSubstr("[2, 3] takes 6 values, got 5"));
  EXPECT_THAT(error_from([&] { reshape(x, {4, -1}); }), HasSubstr("[2, 3] into [4, -1]"));
  EXPECT_THAT(error_from([&] { sum(x, 2); }), HasSubstr("no dimension 2"));
  EXPECT_THAT(error_from([&] { x + Tensor(); }), HasSubstr("absent"));
  EXPECT_THAT(error_from([&] { x + zeros(Device::open("cpu"), {3}); }), HasSubstr("device"));
  EXPECT_THAT(error_from([&] { zeros(x.device(), {0, 1LL << 40, 1LL << 40}); }),
              HasSubstr("too large"));
  EXPECT_THAT(error_from([&] { zeros(x.device(), {1LL << 40, 1LL << 40}); }),
              HasSubstr("[1099511627776, 1099511627776]"));
}

TEST(Tensors, ATensorOutlivesTheHandleOfItsDevice) {
  const Tensor x = full(Device::open("cpu"), {2}, 4);
  EXPECT_THAT((x + 1).to_floats(), ElementsAre(5, 5));
}

}  // namespace
}  // namespace ingot::testing
