#include "ingot/low_rank.h"

#include "core/view.h"
#include "harness.h"

namespace ingot::testing {
namespace {

constexpr float scale = 0.75F;

/// Exact in every type.
double frozen_value(int64_t output, int64_t input) {
  return static_cast<double>((output * 7 + input * 3) % 17 - 8) / 16;
}

Tensor frozen_weight(const Tensor& x, int64_t outputs) {
  const Array weight =
      tabulate({outputs, x.size(-1)}, [](const Shape& i) { return frozen_value(i[0], i[1]); });
  return Tensor::from_floats(x.device(), weight.shape,
                             std::vector<float>(weight.values.begin(), weight.values.end()),
                             x.dtype());
}

/// Operands are x, the bias, A and B.
double adapted(const Arrays& x, const Shape& i, double change) {
  double sum = x[1].at({i[2]});
  for (int64_t input = 0; input < x[0].shape[2]; ++input) {
    double weight = frozen_value(i[2], input);
    for (int64_t r = 0; r < x[2].shape[0]; ++r) {
      weight += change * x[3].at({i[2], r}) * x[2].at({r, input});
    }
    sum += weight * x[0].at({i[0], i[1], input});
  }
  return sum;
}

class FrozenLinear : public OpTest {};
INSTANTIATE_ON_DEVICES(FrozenLinear);

TEST_P(FrozenLinear, WithAChangeOfLowRank) {
  for (const Shape& sizes : {Shape{1, 5, 3, 1}, {9, 24, 16, 8}}) {
    const int64_t rows = sizes[0], inputs = sizes[1], outputs = sizes[2], rank = sizes[3];
    check({.operands = {{{2, rows, inputs}},
                        weight({outputs}),
                        weight({rank, inputs}),
                        weight({outputs, rank})},
           .op =
               [&](const Tensors& x) {
                 return frozen_linear(x[0], frozen_weight(x[0], outputs), x[1],
                                      {x[2], x[3], scale});
               },
           .reference =
               [&](const Arrays& x) {
                 return tabulate({2, rows, outputs},
                                 [&](const Shape& i) { return adapted(x, i, scale); });
               }});
  }
}

// The sum hands one gradient to all its terms, so none of them may overwrite it.
TEST_P(FrozenLinear, ReadersOfOneInputAddUpTheirGradients) {
  check({.operands = {{{2, 5, 8}}, weight({8}), weight({2, 8}), weight({8, 2})},
         .op =
             [](const Tensors& x) {
               const Tensor frozen = frozen_weight(x[0], 8);
               return frozen_linear(x[0], frozen, x[1], {x[2], x[3], scale}) +
                      frozen_linear(x[0], frozen, x[1]) + x[0];
             },
         .reference =
             [](const Arrays& x) {
               return tabulate(x[0].shape, [&](const Shape& i) {
                 return adapted(x, i, scale) + adapted(x, i, 0) + x[0].at(i);
               });
             }});
}

TEST_P(FrozenLinear, WithoutAChangeItsInputIsNotKept) {
  const Tensor parameter = floats({1, 2}, {1, 2}).require_grad();
  Tensor x = parameter + 1;
  const std::weak_ptr<Block> memory = x.view().block;
  const Tensor y = frozen_linear(x, floats({1, 2}, {3, 4}));
  x = {};
  EXPECT_TRUE(memory.expired());
  sum(y).backward();
  EXPECT_EQ(parameter.grad().to_floats(), (std::vector<float>{3, 4}));
}

}  // namespace
}  // namespace ingot::testing
