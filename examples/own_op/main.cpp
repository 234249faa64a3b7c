// Usage: own_op [DEVICE]

#include <ingot/ingot.h>

#include <array>
#include <cstdio>

#include "softplus.h"

int main(int argument_count, char** arguments) {
  const auto device = ingot::Device::open(argument_count > 1 ? arguments[1] : "auto");
  const auto x = ingot::Tensor::from_floats(device, {4}, std::array{-100.0F, 0.0F, 1.0F, 100.0F});
  const ingot::Tensor y = softplus(x.require_grad());
  sum(3 * y).backward();

  for (const ingot::Tensor& row : {y, x.grad()}) {
    for (const float value : row.to_floats()) std::printf("%.4f ", value);
    std::printf("\n");
  }
}
