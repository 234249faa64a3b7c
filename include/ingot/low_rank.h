#pragma once

#include "ingot/tensor.h"

namespace ingot {

/// LoRA's change to a weight: `scale * b a`.
struct LowRank {
  Tensor a;  ///< `[rank, inputs]`
  Tensor b;  ///< `[outputs, rank]`
  float scale = 1;

  bool defined() const { return a.defined(); }
};

/// `linear` with a weight that gets no gradient, plus a change that may be absent and is never
/// formed. Without a change, `x` is not kept for the backward pass.
Tensor frozen_linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                     const LowRank& change = {});

}  // namespace ingot
