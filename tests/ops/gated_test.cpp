#include "ingot/gated.h"

#include <cmath>

#include "harness.h"

namespace ingot::testing {
namespace {

class Gated : public OpTest {
 protected:
  static void check_convolution(int64_t batch, int64_t time, int64_t width, int64_t taps,
                                bool has_bias, const std::vector<int32_t>& example_lengths = {}) {
    const std::vector<int32_t> positions = packed_positions(example_lengths, batch * time);
    const auto convolve = [&](const Arrays& x, const Shape& i) {
      const auto third = [&](int64_t step, int64_t which) {
        return x[0].at({i[0], step, which * width + i[2]});
      };
      double sum = has_bias ? x[2].at({i[2]}) : 0;
      for (int64_t delay = 0; delay < taps && delay <= i[1]; ++delay) {
        if (!positions.empty() && delay > positions[i[0] * time + i[1]]) break;
        sum +=
            x[1].at({i[2], 0, taps - 1 - delay}) * third(i[1] - delay, 0) * third(i[1] - delay, 2);
      }
      return sum * third(i[1], 1);
    };
    std::vector<Operand> operands{{{batch, time, 3 * width}}, weight({width, 1, taps})};
    if (has_bias) operands.push_back(weight({width}));
    check({.operands = operands,
           .op =
               [&](const Tensors& x) {
                 return gated_convolution(
                     x[0], x[1], has_bias ? x[2] : Tensor(),
                     positions.empty() ? Tensor()
                                       : Tensor::from_ids(x[0].device(), {batch, time}, positions));
               },
           .reference =
               [&](const Arrays& x) {
                 return tabulate({batch, time, width},
                                 [&](const Shape& i) { return convolve(x, i); });
               },
           .small_binding_bytes = 3 * sizeof(float) * time * width + 1024});
  }
};
INSTANTIATE_ON_DEVICES(Gated);

TEST_P(Gated, Swiglu) {
  for (const auto& [shape, largest] : {std::pair{Shape{3, 7}, 100.0}, {{5, 1500}, 4.0}}) {
    check({.operands = {{shape, -largest, largest}, {shape}},
           .op = [](const Tensors& x) { return swiglu(x[0], x[1]); },
           .reference =
               [](const Arrays& x) {
                 return tabulate(x[0].shape, [&](const Shape& i) {
                   return x[0].at(i) / (1 + std::exp(-x[0].at(i))) * x[1].at(i);
                 });
               },
           .small_binding_bytes = 8 << 10});
  }
}

TEST_P(Gated, Convolution) {
  check_convolution(1, 2, 5, 4, false);
  check_convolution(3, 37, 16, 3, true);
}

TEST_P(Gated, AConvolutionStaysWithinEachPackedExample) {
  check_convolution(2, 40, 12, 3, false, {5, 1, 2, 30});
}

}  // namespace
}  // namespace ingot::testing
