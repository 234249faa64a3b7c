#include <gmock/gmock.h>

#include <cmath>

#include "harness.h"
#include "ingot/autograd.h"
#include "support/errors.h"

namespace ingot::testing {
namespace {

struct Sizes {
  int64_t m;
  int64_t n;
  int64_t k;
};

/// Of plain matrices, either of which may be stored transposed.
Array product_of(const Arrays& x, Sizes sizes, bool a_transposed, bool b_transposed) {
  const auto [m, n, k] = sizes;
  return tabulate({m, n}, [&](const Shape& at) {
    double total = x.size() > 2 ? x[2].values[at[1]] : 0;
    for (int64_t i = 0; i < k; ++i) {
      total += x[0].values[a_transposed ? i * m + at[0] : at[0] * k + i] *
               x[1].values[b_transposed ? at[1] * k + i : i * n + at[1]];
    }
    return total;
  });
}

class Matmul : public OpTest {};
INSTANTIATE_ON_DEVICES(Matmul);

TEST_P(Matmul, LinearWithAnActivation) {
  for (const Sizes sizes : {Sizes{5, 5, 8}, {300, 136, 16}}) {
    check({.operands = {{{sizes.m, sizes.k}}, {{sizes.n, sizes.k}}, weight({sizes.n})},
           .op = [](const Tensors& x) { return linear(x[0], x[1], x[2], Activation::silu); },
           .reference =
               [&](const Arrays& x) {
                 return map(product_of(x, sizes, false, true),
                            [](double value) { return value / (1 + std::exp(-value)); });
               }});
  }
}

TEST_P(Matmul, LinearWithGeluInItsEpilogue) {
  if (device().info().cuda_capability == 0) GTEST_SKIP() << "only cuBLASLt has that epilogue";
  const Sizes sizes{70, 136, 32};
  check({.operands = {{{sizes.m, sizes.k}}, {{sizes.n, sizes.k}}, weight({sizes.n})},
         .op = [](const Tensors& x) { return linear(x[0], x[1], x[2], Activation::gelu_tanh); },
         .reference =
             [&](const Arrays& x) {
               return map(product_of(x, sizes, false, true), [](double z) {
                 return z / 2 * (1 + std::tanh(0.7978845608028654 * (z + 0.044715 * z * z * z)));
               });
             }});
}

TEST_P(Matmul, Recomputed) {
  const Sizes sizes{5, 7, 3};
  check({.operands = {{{sizes.m, sizes.k}}, {{sizes.n, sizes.k}}},
         .op =
             [](const Tensors& x) {
               return recompute([w = x[1]](const Tensor& in) { return linear(in, w); }, x[0]);
             },
         .reference = [&](const Arrays& x) { return product_of(x, sizes, false, true); }});
}

TEST_P(Matmul, EveryOrientation) {
  for (const Sizes sizes : {Sizes{1, 1, 1}, {5, 7, 3}, {128, 128, 64}, {131, 137, 70}, {3, 4, 0}}) {
    for (const int orientation : {0, 1, 2, 3}) {
      const bool a_transposed = (orientation & 1) != 0;
      const bool b_transposed = (orientation & 2) != 0;
      const auto [m, n, k] = sizes;
      check(
          {.operands = {{a_transposed ? Shape{k, m} : Shape{m, k}},
                        {b_transposed ? Shape{n, k} : Shape{k, n}}},
           .op =
               [&](const Tensors& x) {
                 return matmul(a_transposed ? transpose(x[0]) : x[0],
                               b_transposed ? transpose(x[1]) : x[1]);
               },
           .reference =
               [&](const Arrays& x) { return product_of(x, sizes, a_transposed, b_transposed); }});
    }
  }
}

TEST_P(Matmul, ALongDepthInUnevenShares) {
  const Sizes sizes{8, 16, 4099};
  for (const bool transposed : {false, true}) {
    check(
        {.operands = {{transposed ? Shape{sizes.k, sizes.m} : Shape{sizes.m, sizes.k}},
                      {{sizes.k, sizes.n}}},
         .op = [&](const Tensors& x) { return matmul(transposed ? transpose(x[0]) : x[0], x[1]); },
         .reference = [&](const Arrays& x) { return product_of(x, sizes, transposed, false); },
         .has_gradient = false,
         .small_binding_bytes = 512 << 10});
  }
}

// The vector path, a vocabulary's odd width, a weight gradient split along k, and many tiles.
TEST_P(Matmul, LinearWithMasterWeights) {
  for (const Sizes sizes :
       {Sizes{1, 301, 259}, {4, 33, 768}, {70, 65, 96}, {2048, 24, 40}, {264, 392, 136}}) {
    check({.operands = {{{sizes.m, sizes.k}}, weight({sizes.n, sizes.k}), weight({sizes.n})},
           .op = [](const Tensors& x) { return linear(x[0], x[1], x[2]); },
           .reference = [&](const Arrays& x) { return product_of(x, sizes, false, true); }});
  }
}

TEST_P(Matmul, BatchesBroadcast) {
  check({.operands = {{{2, 1, 9, 17}}, {{3, 17, 10}}, {{10}}},
         .op = [](const Tensors& x) { return matmul(x[0], x[1], x[2]); },
         .reference =
             [](const Arrays& x) {
               return tabulate({2, 3, 9, 10}, [&](auto& at) {
                 double total = x[2].at(at);
                 for (int64_t i = 0; i < 17; ++i) {
                   total += x[0].at({at[0], 0, at[2], i}) * x[1].at({at[1], i, at[3]});
                 }
                 return total;
               });
             }});
}

TEST_P(Matmul, OperandsThatStartOffAlignment) {
  check(
      {.operands = {{{40, 72}}, {{72, 48}}},
       .op = [](const Tensors& x) { return matmul(slice(x[0], 1, 1, 65), slice(x[1], 0, 3, 67)); },
       .reference =
           [](const Arrays& x) {
             const Arrays parts{
                 tabulate({40, 64}, [&](auto& i) { return x[0].at({i[0], i[1] + 1}); }),
                 tabulate({64, 48}, [&](auto& i) { return x[1].at({i[0] + 3, i[1]}); })};
             return product_of(parts, {40, 48, 64}, false, false);
           }});
}

TEST_P(Matmul, MismatchedShapesAreNamed) {
  EXPECT_EQ(error_from([] { matmul(zeros(device(), {8, 768}), zeros(device(), {512, 64})); }),
            "matmul: inner dimensions differ: [8, 768] and [512, 64]");
}

}  // namespace
}  // namespace ingot::testing
