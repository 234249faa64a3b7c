#pragma once

#include <cstdint>

#include "core/view.h"
#include "ingot/tensor.h"
#include "kernels/constants/reduce.h"

// Reductions as other ops use them. None records a gradient.

namespace ingot {

using slang::reduce::Reduction;

/// Reduces each `chunk_length` entries along the middle of `x`, `[outer, length, inner]`, into one
/// of the f32 `y`, `[outer, chunks, inner]`. Sums are multiplied by `scale`.
void reduce_chunks(Reduction reduction, const View& x, int64_t chunk_length, const View& y,
                   float scale = 1);

/// Undoes broadcasting: sums `x` down to `shape`, and casts it.
Tensor sum_to(const Tensor& x, const Shape& shape, DType dtype);

}  // namespace ingot
