#pragma once

#include <cstddef>

#include "core/block_format.h"
#include "ops/quantized/error_metric.h"

namespace ingot {

blocks::Half to_half(float value);

/// Whether `quantize` writes this type. The others are only read.
bool can_quantize(DType dtype);

/// How many weights of a quantized type share a scale.
size_t group_length(DType dtype);

/// Rounds `count` values, which make whole blocks, to a quantized type, on this thread. With a
/// `metric`, which is for the type's groups, they are one span.
/// False if one is not finite, or too large for 16-bit scales.
bool quantize(DType dtype, const float* values, std::byte* destination, size_t count,
              const ErrorMetric* metric = nullptr);

}  // namespace ingot
