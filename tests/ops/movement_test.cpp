// Ops that move elements without computing on them.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "harness.h"

namespace ingot::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsNan;

class Movement : public OpTest {};
INSTANTIATE_ON_DEVICES(Movement);

TEST_P(Movement, TransposeThenReshape) {
  for (const int64_t rows : {1, 9, 301}) {
    check({.operands = {{{rows, 3, 70}}},
           .op = [](const Tensors& x) { return reshape(transpose(x[0], 0, 2), {210, -1}); },
           .reference =
               [&](const Arrays& x) {
                 return tabulate({210, rows},
                                 [&](auto& i) { return x[0].at({i[1], i[0] % 3, i[0] / 3}); });
               }});
  }
}

TEST_P(Movement, SlicesThatStartOffAlignment) {
  check({.operands = {{{90, 401}}},
         .op = [](const Tensors& x) { return slice(slice(x[0], 1, 3, 400), 0, 1, 88) * 2; },
         .reference =
             [](const Arrays& x) {
               return tabulate({87, 397},
                               [&](auto& i) { return 2 * x[0].at({i[0] + 1, i[1] + 3}); });
             }});
}

TEST_P(Movement, Broadcast) {
  check({.operands = {{{5, 1}}},
         .op = [](const Tensors& x) { return contiguous(broadcast_to(x[0], {3, 5, 13})); },
         .reference =
             [](const Arrays& x) {
               return tabulate({3, 5, 13}, [&](auto& i) { return x[0].at(i); });
             }});
}

TEST_P(Movement, Concatenate) {
  check({.operands = {{{4, 3, 5}}, {{4, 0, 5}}, {{4, 10, 5}}},
         .op = [](const Tensors& x) { return concatenate(x, -2); },
         .reference =
             [](const Arrays& x) {
               return tabulate({4, 13, 5}, [&](auto& i) {
                 return i[1] < 3 ? x[0].at(i) : x[2].at({i[0], i[1] - 3, i[2]});
               });
             }});
}

TEST_P(Movement, Cast) {
  check({.operands = {weight({33003}), {{}}},
         .op = [](const Tensors& x) { return cast(x[0], x[1].dtype()); },
         .reference = [](const Arrays& x) { return x[0]; },
         .has_gradient = false});
}

TEST_P(Movement, CastToBf16RoundsTiesToEvenAndKeepsSpecialValues) {
  if (!device().info().stores_bf16) GTEST_SKIP() << "the device does not store bf16";
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const Tensor x = floats({5}, {1 + 0x1p-8F, 1 + 0x3p-8F, 1.005F, -infinity, std::nanf("")});
  EXPECT_THAT(cast(x, DType::bf16).to_floats(),
              ElementsAre(1, 1 + 0x1p-6F, 1 + 0x1p-7F, -infinity, IsNan()));
}

TEST_P(Movement, LargeIdsAreCopiedExactly) {
  const Tensor x = integers({2, 2}, {2147483647, -100, 16777217, 0});
  EXPECT_THAT(contiguous(transpose(x)).to_ids(), ElementsAre(2147483647, 16777217, -100, 0));
}

TEST_P(Movement, Embedding) {
  for (const auto& [vocabulary, width, count] : std::vector<std::array<int64_t, 3>>{
           {5, 3, 1}, {65, 24, 5000}, {700, 77, 90}, {9, 1100, 30}}) {
    check({.operands = {{{vocabulary, width}}, ids({count}, 0, static_cast<double>(vocabulary))},
           .op = [](const Tensors& x) { return embedding(x[0], x[1]); },
           .reference =
               [&](const Arrays& x) {
                 return tabulate({count, width}, [&](auto& i) {
                   return x[0].at({static_cast<int64_t>(x[1].values[i[0]]), i[1]});
                 });
               }});
  }
}

TEST_P(Movement, ARepeatedIdGetsBothGradients) {
  const Tensor table = zeros(checked_device(), {5, 1}).require_grad();
  sum(embedding(table, integers({2}, {3, 3}))).backward();
  EXPECT_THAT(table.grad().to_floats(), ElementsAre(0, 0, 0, 2, 0));
}

// Beyond 2^25 weights, a 16-bit table's gradient is added up a band of rows at a time.
TEST_P(Movement, ALargeTiedTableAddsUpItsGradientsOverBatches) {
  constexpr int64_t count = 4100;
  constexpr int64_t width = 8192;
  const Device& on = checked_device();
  const Tensor table = zeros(on, {count, width}, DType::f16).require_grad();
  const Tensor states = full(on, {1, width}, 0.5F, DType::f16);
  for (int batch = 0; batch < 2; ++batch) {
    sum(cast(embedding(table, integers({3}, {1, 4099, 1})), DType::f32)).backward();
    (linear_cross_entropy(states, table, integers({1}, {4097})) * 41).backward();
  }
  // Each id has the probability 1 / 4100, which the two batches make 0.01.
  std::vector<float> expected(count, 0.01F);
  expected[1] += 4;
  expected[4099] += 2;
  expected[4097] -= 41;
  const std::vector<float> found = slice(table.grad(), 1, width - 1, width).to_floats();
  for (int64_t row = 0; row < count; ++row)
    ASSERT_NEAR(found[row], expected[row], std::abs(expected[row]) * 0x1p-9F) << row;
}

TEST_P(Movement, AnIdOutsideTheTableGivesNanAndNoGradient) {
  const Tensor table = zeros(checked_device(), {5, 9}).require_grad();
  const Tensor rows = embedding(table, integers({3}, {5, -1, 2000000000}));
  sum(rows).backward();
  EXPECT_THAT(rows.to_floats(), Each(IsNan()));
  EXPECT_THAT(table.grad().to_floats(), Each(0));
}

}  // namespace
}  // namespace ingot::testing
