#include <algorithm>

#include "ingot/autograd.h"
#include "ingot/ops.h"
#include "ops/quantized/quantized.h"
#include "ops/reduce/reduce.h"
#include "ops/shared/checks.h"

namespace ingot {

Tensor reshape(const Tensor& x, Shape shape) {
  refuse_quantized("reshape", x);
  const Shape asked = shape;
  if (const auto free = std::ranges::find(shape, -1); free != shape.end()) {
    *free = 1;
    if (std::ranges::min(shape) > 0) *free = x.element_count() / element_count(shape);
  }
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }) ||
      element_count(shape) != x.element_count()) {
    fail("reshape: cannot make {} into {}", to_string(x.shape()), to_string(asked));
  }
  const std::optional<View> view = x.view().try_reshape(shape);
  Tensor y(view ? *view : contiguous(x.detach()).view().reshape(shape));
  record(y, {x}, [from = x.shape()](const Tensor& dy) { return Gradients{reshape(dy, from)}; });
  return y;
}

Tensor transpose(const Tensor& x, int first, int second) {
  refuse_quantized("transpose", x);
  Tensor y(x.view().transpose(resolve_dimension("transpose", x.shape(), first),
                              resolve_dimension("transpose", x.shape(), second)));
  record(y, {x}, [=](const Tensor& dy) { return Gradients{transpose(dy, first, second)}; });
  return y;
}

Tensor slice(const Tensor& x, int dimension, int64_t begin, int64_t end) {
  const int along = resolve_dimension("slice", x.shape(), dimension);
  if (along > 0 || x.rank() == 1) refuse_quantized("slice", x);
  if (begin < 0 || begin > end || end > x.size(along)) {
    fail("slice: {} to {} is outside dimension {} of {}", begin, end, along, to_string(x.shape()));
  }
  Tensor y(x.view().slice(along, {begin, end}));
  record(y, {x}, [along, begin, end, from = x.shape()](const Tensor& dy) {
    const Tensor dx = zeros(dy.device(), from, dy.dtype());
    copy_into(slice(dx, along, begin, end), dy);
    return Gradients{dx};
  });
  return y;
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  refuse_quantized("broadcast_to", x);
  if (broadcast_shapes("broadcast_to", x.shape(), shape) != shape) {
    fail("broadcast_to: cannot make {} into {}", to_string(x.shape()), to_string(shape));
  }
  Tensor y(x.view().broadcast(shape));
  record(y, {x}, [from = x.shape(), dtype = x.dtype()](const Tensor& dy) {
    return Gradients{sum_to(dy, from, dtype)};
  });
  return y;
}

}  // namespace ingot
