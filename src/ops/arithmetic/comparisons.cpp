#include "ingot/math.h"
#include "ops/arithmetic/arithmetic.h"
#include "ops/shared/checks.h"

namespace ingot {
namespace {

Tensor compare(Operation operation, const Tensor& a, const Tensor& b) {
  const auto floats = [](const Tensor& x) {
    return x.dtype() == DType::i32 ? ids_as_floats(x) : x;
  };
  return combine(operation, floats(a), floats(b));
}

}  // namespace

Tensor scalar_like(const Tensor& x, float value) {
  return full(x.device(), {}, value, is_floating(x.dtype()) ? x.dtype() : DType::f32);
}

Tensor equal(const Tensor& a, const Tensor& b) { return compare(Operation::equal, a, b); }
Tensor not_equal(const Tensor& a, const Tensor& b) { return -equal(a, b) + 1; }
Tensor less(const Tensor& a, const Tensor& b) { return compare(Operation::less, a, b); }
Tensor less_equal(const Tensor& a, const Tensor& b) { return compare(Operation::less_equal, a, b); }
Tensor greater(const Tensor& a, const Tensor& b) { return less(b, a); }
Tensor greater_equal(const Tensor& a, const Tensor& b) { return less_equal(b, a); }

Tensor clamp(const Tensor& x, float low, float high) {
  const Tensor bottom = scalar_like(x, low);
  const Tensor top = scalar_like(x, high);
  const Tensor lifted = where(less(x, bottom), bottom, x);
  return where(less(top, lifted), top, lifted);
}

Tensor maximum(const Tensor& a, const Tensor& b) {
  const Shape shape = broadcast_shapes("maximum", a.shape(), b.shape());
  const DType dtype = a.dtype() == b.dtype() ? a.dtype() : DType::f32;
  return max(stack({broadcast_to(cast(a, dtype), shape), broadcast_to(cast(b, dtype), shape)}, 0),
             0);
}

Tensor minimum(const Tensor& a, const Tensor& b) { return -maximum(-a, -b); }

}  // namespace ingot
