#pragma once

#include <cstdint>
#include <vector>

#include "ingot/ops.h"

// General ops, for models of one's own. They broadcast as NumPy does, and their gradients are
// PyTorch's. ingot.h leaves this header out, as a program may have its own functions of such names.

namespace ingot {

// ---- Of each element ----

Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor pow(const Tensor& x, float exponent);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor softplus(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
/// Halves go to the even neighbour.
Tensor round(const Tensor& x);
Tensor clamp(const Tensor& x, float low, float high);
Tensor maximum(const Tensor& a, const Tensor& b);
Tensor minimum(const Tensor& a, const Tensor& b);

// ---- Comparisons: 1 or 0, with no gradient. Ids are compared as f32. ----

Tensor equal(const Tensor& a, const Tensor& b);
Tensor not_equal(const Tensor& a, const Tensor& b);
Tensor less(const Tensor& a, const Tensor& b);
Tensor less_equal(const Tensor& a, const Tensor& b);
Tensor greater(const Tensor& a, const Tensor& b);
Tensor greater_equal(const Tensor& a, const Tensor& b);

/// `a` where `condition` is not 0, and elsewhere `b`. What is not chosen may be anything.
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);
/// One value, with the device and the type of `x`.
Tensor scalar_like(const Tensor& x, float value);
/// As f32, which is exact up to 2^24.
Tensor ids_as_floats(const Tensor& ids);

// ---- Along a dimension ----

Tensor min(const Tensor& x);
Tensor min(const Tensor& x, int dimension, bool keep_dimension = false);
/// The squares are divided by their count less `correction`.
Tensor variance(const Tensor& x, int dimension, bool keep_dimension = false, int correction = 1);
Tensor logsumexp(const Tensor& x, int dimension, bool keep_dimension = false);
Tensor cumsum(const Tensor& x, int dimension);

/// Ids. Of equal values the first wins, and a NaN wins over all.
Tensor argmax(const Tensor& x, int dimension, bool keep_dimension = false);
Tensor argmin(const Tensor& x, int dimension, bool keep_dimension = false);

struct Largest {
  Tensor values;
  Tensor ids;
};

/// In falling order. It reads `x` once for each of them.
Largest topk(const Tensor& x, int64_t count, int dimension = -1);

/// `ids` has the shape of `x`, except along the dimension. An id outside it gives NaN.
Tensor gather(const Tensor& x, int dimension, const Tensor& ids);
/// A copy of `x` with `values`, which broadcast to `ids`, at those places. Of equal ids the last
/// wins. An id outside the dimension makes the line's first element NaN.
Tensor scatter(const Tensor& x, int dimension, const Tensor& ids, const Tensor& values);
/// The same, but they are added, in their order.
Tensor scatter_add(const Tensor& x, int dimension, const Tensor& ids, const Tensor& values);

/// Views of these sizes, which add up to the dimension's. Their gradients cost less than slices'.
std::vector<Tensor> split(const Tensor& x, const Shape& sizes, int dimension);
/// Along a new dimension.
Tensor stack(const std::vector<Tensor>& parts, int dimension);
/// The reverse, as views.
std::vector<Tensor> unstack(const Tensor& x, int dimension);
Tensor pad(const Tensor& x, int dimension, int64_t before, int64_t after, float value = 0);

}  // namespace ingot
