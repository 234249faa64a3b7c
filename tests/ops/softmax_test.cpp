#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "harness.h"
#include "ingot/rows.h"
#include "row_shapes.h"

namespace ingot::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatEq;

constexpr float infinity = std::numeric_limits<float>::infinity();

Array log_probabilities(const Array& x) {
  return map_rows(x, [](std::span<double> row, int64_t) {
    const double shift = log_sum_exp(row);
    for (double& value : row) value -= std::isinf(shift) ? 0 : shift;
  });
}

Array probabilities(const Array& x) {
  return map(log_probabilities(x), [](double value) { return std::exp(value); });
}

/// The gradient is a difference of terms as large as the largest probabilities.
double scale_of(const Shape& shape) { return 2.0 / static_cast<double>(shape.back()); }

class Softmax : public OpTest {};
INSTANTIATE_ON_DEVICES(Softmax);

TEST_P(Softmax, EveryWidth) {
  for (const Shape& shape : held_shapes) {
    check({.operands = {{shape, -1, 1}},
           .op = [](const Tensors& x) { return softmax(x[0], {.scale = 0.5F}); },
           .reference =
               [](const Arrays& x) {
                 return probabilities(map(x[0], [](double it) { return it / 2; }));
               },
           .least_scale = scale_of(shape),
           .small_binding_bytes = binding_for(shape)});
  }
}

TEST_P(Softmax, Logarithmic) {
  for (const Shape& shape : held_shapes) {
    check({.operands = {{shape, -2, 2}},
           .op = [](const Tensors& x) { return log_softmax(x[0]); },
           .reference = [](const Arrays& x) { return log_probabilities(x[0]); },
           // The gradient is made from the rounded outputs, which are about this large.
           .least_scale = std::log(shape.back()),
           .small_binding_bytes = binding_for(shape)});
  }
}

TEST_P(Softmax, RowsThatAreStridedAndStartOffAlignment) {
  for (const int64_t width : {5, 600}) {
    check({.operands = {{{9, width + 11}, -4, 4}},
           .op = [&](const Tensors& x) { return softmax(slice(x[0], 1, 3, width + 3)); },
           .reference =
               [&](const Arrays& x) {
                 return probabilities(
                     tabulate({9, width}, [&](auto& i) { return x[0].at({i[0], i[1] + 3}); }));
               },
           .least_scale = scale_of({width})});
  }
}

TEST_P(Softmax, CausalWithACacheOffset) {
  for (const Shape& shape : {Shape{3, 5, 5}, {2, 9, 4}, {5, 19, 520}, {1, 3, 16385}}) {
    const auto masked = [&](const Array& x, double hidden) {
      return tabulate(
          shape, [&](auto& i) { return i[2] <= i[1] + shape[2] - shape[1] ? x.at(i) : hidden; });
    };
    check({.operands = {{shape, -1, 1}},
           .op =
               [&](const Tensors& x) {
                 const Array poison = masked(Array(shape), std::nan(""));
                 const std::vector<float> values(poison.values.begin(), poison.values.end());
                 return softmax(
                     x[0] + Tensor::from_floats(x[0].device(), shape, values, x[0].dtype()),
                     {.causal = true});
               },
           .reference = [&](const Arrays& x) { return probabilities(masked(x[0], -infinity)); },
           .least_scale = scale_of(shape),
           .small_binding_bytes = binding_for(shape)});
  }
}

TEST_P(Softmax, AnAdditiveMaskBroadcastsAndLearns) {
  const Shape shape{3, 4, 21, 130};
  for (const Shape& mask : {Shape{130}, {3, 1, 21, 130}, {4, 21, 1}, shape}) {
    check({.operands = {{shape, -1, 1}, {mask, -0.5, 0.5}},
           .op = [](const Tensors& x) { return softmax(x[0], {.scale = 0.5F, .mask = x[1]}); },
           .reference =
               [&](const Arrays& x) {
                 return probabilities(
                     tabulate(shape, [&](auto& i) { return x[0].at(i) / 2 + x[1].at(i); }));
               },
           // A mask's gradient adds up this many rounded terms.
           .least_scale = scale_of(shape) * std::sqrt(element_count(shape) / element_count(mask))});
  }
}

TEST_P(Softmax, ABooleanMask) {
  for (const Shape& shape : {Shape{5, 3, 7, 301}, {2, 1, 1, 9001}}) {
    const auto keeps = [](const Shape& i) { return (i[0] * 7 + i[3] * i[3]) % 5 != 1; };
    std::vector<std::byte> flags;
    for (const double flag : tabulate({shape[0], 1, 1, shape[3]}, keeps).values)
      flags.push_back(std::byte(flag * 255));
    check({.operands = {{shape, -1, 1}},
           .op =
               [&](const Tensors& x) {
                 return softmax(
                     x[0], {.mask = Tensor::from_bytes(x[0].device(), {shape[0], 1, 1, shape[3]},
                                                       DType::u8, flags)});
               },
           .reference =
               [&](const Arrays& x) {
                 return probabilities(
                     tabulate(shape, [&](auto& i) { return keeps(i) ? x[0].at(i) : -infinity; }));
               },
           .least_scale = 2 * scale_of(shape)});
  }
}

TEST_P(Softmax, WhatIsMaskedHasNoEffectWhateverItHolds) {
  const std::array flags{std::byte{1}, std::byte{0}, std::byte{1}, std::byte{0}};
  for (const DType dtype : dtypes()) {
    for (const Tensor& mask : {floats({4}, {0, -infinity, 0, -infinity}, dtype),
                               Tensor::from_bytes(checked_device(), {4}, DType::u8, flags)}) {
      const Tensor x = floats({4}, {3, std::nanf(""), 3, infinity}, dtype);
      EXPECT_THAT(softmax(x, {.mask = mask}).to_floats(), ElementsAre(0.5F, 0, 0.5F, 0));
      const Tensor y = log_softmax(x, {.mask = mask});
      EXPECT_THAT(y.to_floats(),
                  ElementsAre(::testing::Lt(0), -infinity, ::testing::Lt(0), -infinity));
      const Tensor gradient = floats({4}, {0, std::nanf(""), 0, 1}, dtype);
      rows::log_softmax_backward(y, gradient, gradient);
      EXPECT_THAT(gradient.to_floats(), Each(0));
    }
  }
}

TEST_P(Softmax, AWhollyMaskedRowGivesZerosAndNoGradient) {
  for (const DType dtype : dtypes()) {
    for (const auto& [op, expected] : {std::pair{&softmax, 0.0F}, {&log_softmax, -infinity}}) {
      const Tensor x = floats({2, 300}, std::vector(600, -infinity), dtype).require_grad();
      const Tensor y = op(x, {});
      sum(y).backward();
      EXPECT_THAT(y.to_floats(), Each(expected));
      EXPECT_THAT(x.grad().to_floats(), Each(0));
    }
  }
}

TEST_P(Softmax, SoftmaxSurvivesALongRunOfMinusInfinity) {
  std::vector values(4096, -infinity);
  values.resize(4098, 0);
  for (const DType dtype : dtypes()) {
    const Tensor y = softmax(floats({4098}, values, dtype));
    EXPECT_THAT(slice(y, 0, 0, 4096).to_floats(), Each(0));
    EXPECT_THAT(slice(y, 0, 4096, 4098).to_floats(), Each(FloatEq(0.5F)));
  }
}

TEST_P(Softmax, SoftmaxOfZerosIsUniform) {
  for (const int64_t width : {1, 31, 781, 50257}) {
    EXPECT_THAT(softmax(zeros(checked_device(), {2, width})).to_floats(),
                Each(FloatEq(1 / static_cast<float>(width))));
  }
}

}  // namespace
}  // namespace ingot::testing
