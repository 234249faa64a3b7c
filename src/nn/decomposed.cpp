// DoRA (Liu et al., 2024): a changed weight's rows keep their direction, and take a learnt length.

#include "nn/decomposed.h"

#include "core/error.h"
#include "ingot/autograd.h"
#include "ingot/nn.h"
#include "ops/pointwise/pointwise.h"
#include "ops/quantized/quantized.h"

namespace ingot {

Tensor row_squares(const Tensor& weight) {
  if (weight.dtype() == DType::fp8) fail("DoRA cannot change fp8 weights. Leave out --quantize.");
  const Tensor values =
      is_quantized(weight.dtype()) ? unpack(weight, DType::f32) : cast(weight, DType::f32);
  // A row of zeros then has a direction too.
  constexpr float least = 1e-30F;
  return sum(values * values, 1) + least;
}

Tensor row_lengths(const Tensor& weight) {
  const Tensor squares = row_squares(weight);
  return squares * pointwise(Function::inverse_root, squares);
}

// The changed weight is never formed: |w + s bA|^2 = |w|^2 + s b . (2 A w + s A A^T b). As in the
// paper, the lengths pass no gradient.
Tensor Linear::gains(DType dtype) const {
  const Tensor a = change_.a.detach();
  const Tensor b = change_.b.detach() * change_.scale;
  const Tensor through = transpose(frozen_linear(cast(a, dtype), weight_));
  const Tensor squares = row_squares_ + sum(b * (through * 2 + matmul(b, linear(a, a))), 1);
  return magnitudes_ * pointwise(Function::inverse_root, squares) - 1;
}

// A gain near 1 would lose its digits in a 16-bit type.
Tensor Linear::rescaled(const Tensor& y) const {
  const Tensor scaled =
      y + y * cast(fixed_gains_.defined() ? fixed_gains_ : gains(y.dtype()), y.dtype());
  return bias_.defined() ? cast(scaled + bias_, y.dtype()) : scaled;
}

}  // namespace ingot
