#pragma once

#include "core/view.h"
#include "ingot/tensor.h"

// What ops do with a quantized matrix. Its rows are always contiguous, as no op makes another view.

namespace ingot {

/// Throws in the name of `op` if `x` is quantized.
void refuse_quantized(const char* op, const Tensor& x);

/// The values, in a floating-point type.
Tensor unpack(const Tensor& x, DType dtype);

/// Writes rows of the matrix `weight` to `y`, which is contiguous and starts on 16 bytes: those
/// that `ids` name, with NaN for an id that is out of range, or all of them if `ids` is absent.
void unpack_into(const View& y, const View& weight, const View& ids = {});

/// `y = x weight^T + bias` for `x` of `[m, k]`, `weight` of `[n, k]` and `y` of `[m, n]`. Rows of
/// `x` and `y` are contiguous, at any stride. `y` has the type of `x`, or f32.
void multiply_quantized(const View& x, const View& weight, const View& y, bool accumulates = false,
                        const View& bias = {});

/// `dy weight`, the gradient of that product's `x`, in the type of `dy`. It is added to
/// `sum` if that is present, which may be overwritten.
Tensor multiply_quantized_backward(const View& dy, const View& weight, const View& sum = {});

/// The ops of these names, on arguments that have been checked.
Tensor quantized_linear(const Tensor& x, const Tensor& weight, const Tensor& bias);
Tensor quantized_embedding(const Tensor& table, const Tensor& ids);

}  // namespace ingot
