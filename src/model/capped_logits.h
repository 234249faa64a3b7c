#pragma once

#include "ingot/ops.h"

// Logits that bend towards a cap.

namespace ingot {

/// `cap * tanh(logits / cap)`, or the logits themselves for a cap of 0.
Tensor capped(const Tensor& logits, float cap);

/// `linear_cross_entropy` with the cap between its two steps. It holds the logits of a chunk at a
/// time, several times over, and computes them again for the gradient.
Tensor capped_cross_entropy(const Tensor& x, const Tensor& weight, float cap, const Tensor& targets,
                            const CrossEntropyOptions& options,
                            int64_t chunk_elements = int64_t{1} << 26);

}  // namespace ingot
