#include "ops/arithmetic/arithmetic.h"

#include "ingot/autograd.h"
#include "ingot/math.h"
#include "kernels/arithmetic.h"
#include "ops/reduce/reduce.h"
#include "ops/shared/checks.h"
#include "ops/shared/strided.h"

namespace ingot {
namespace {

const char* name_of(Operation operation) {
  constexpr std::array names{"add", "subtract", "multiply",   "divide", "equal", "divide", "max",
                             "min", "less",     "less_equal", "where",  "where", "pow"};
  return names[static_cast<size_t>(operation)];
}

/// The operands have the result's shape and type. Without `b`, the second is the one f32 in
/// `factor`, or else `scalar`.
Tensor run(Operation operation, const View& a, const View& b, float scalar,
           const View& factor = {}) {
  Tensor result = Tensor::empty(a.device, a.shape, a.dtype);
  std::vector<View> views{result.view(), a};
  if (b.present()) views.push_back(b);
  launch_strided(std::move(views), [&](const std::vector<View>& parts, int64_t group_count) {
    return plan(a.device, kernels::arithmetic,
                {.shape = four(parts[0].shape),
                 .a_strides = four(parts[1].strides),
                 .b_strides = four(parts.back().strides),
                 .y_strides = four(parts[0].strides),
                 .operation = static_cast<uint32_t>(operation),
                 .has_b = b.present(),
                 .has_factor = factor.present(),
                 .scalar = scalar,
                 .a = parts[1],
                 .b = b.present() ? parts[2] : View{},
                 .factor = factor,
                 .y = parts[0]},
                group_count);
  });
  return result;
}

/// An operand's shape and type, kept for its gradient without keeping its memory.
struct Operand {
  explicit Operand(const Tensor& x)
      : shape(x.shape()), dtype(x.dtype()), needs_gradient(x.requires_grad()) {}

  template <typename Compute>
  Tensor gradient(const Compute& compute) const {
    return needs_gradient ? sum_to(compute(), shape, dtype) : Tensor();
  }

  Shape shape;
  DType dtype;
  bool needs_gradient;
};

Tensor with_scalar(Operation operation, const Tensor& a, float b) {
  require_floating(name_of(operation), a);
  Tensor y = run(operation, a.view(), {}, b);
  record(y, {a}, [operation, b](const Tensor& dy) {
    return Gradients{operation == Operation::add ? dy : with_scalar(operation, dy, b)};
  });
  return y;
}

}  // namespace

Tensor combine(Operation operation, const Tensor& a, const Tensor& b) {
  const char* op = name_of(operation);
  require_floating(op, a);
  require_floating(op, b);
  require_same_device(op, a, {b});
  const Shape shape = broadcast_shapes(op, a.shape(), b.shape());
  const DType dtype = a.dtype() == b.dtype() ? a.dtype() : DType::f32;
  const View left = cast(a.detach(), dtype).view().broadcast(shape);
  const View right = cast(b.detach(), dtype).view().broadcast(shape);
  return run(operation, left, right, 0);
}

Tensor scaled_by(const Tensor& x, const Tensor& factor) {
  return run(Operation::multiply, x.view(), {}, 0, factor.view());
}

Tensor operator+(const Tensor& a, const Tensor& b) {
  Tensor y = combine(Operation::add, a, b);
  record(y, {a, b}, [left = Operand(a), right = Operand(b)](const Tensor& dy) {
    return Gradients{left.gradient([&] { return dy; }), right.gradient([&] { return dy; })};
  });
  return y;
}

Tensor operator-(const Tensor& a, const Tensor& b) {
  Tensor y = combine(Operation::subtract, a, b);
  record(y, {a, b}, [left = Operand(a), right = Operand(b)](const Tensor& dy) {
    return Gradients{left.gradient([&] { return dy; }), right.gradient([&] { return -dy; })};
  });
  return y;
}

Tensor operator*(const Tensor& a, const Tensor& b) {
  Tensor y = combine(Operation::multiply, a, b);
  record(y, {a, b}, [a, b](const Tensor& dy) {
    return Gradients{Operand(a).gradient([&] { return dy * b; }),
                     Operand(b).gradient([&] { return dy * a; })};
  });
  return y;
}

Tensor operator/(const Tensor& a, const Tensor& b) {
  Tensor y = combine(Operation::divide, a, b);
  record(y, {a, b}, [left = Operand(a), b, y = y.detach()](const Tensor& dy) {
    const Tensor quotient = dy / b;
    return Gradients{left.gradient([&]() -> const Tensor& { return quotient; }),
                     Operand(b).gradient([&] { return -(quotient * y); })};
  });
  return y;
}

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  // The result has the operands' type, in which a small condition might be 0.
  const Tensor mask = condition.dtype() == a.dtype()
                          ? condition.detach()
                          : cast(not_equal(condition, zeros(condition.device(), {})), a.dtype());
  Tensor y = combine(Operation::kept_if, a, mask) + combine(Operation::kept_unless, b, mask);
  record(y, {a, b}, [mask, left = Operand(a), right = Operand(b)](const Tensor& dy) {
    return Gradients{left.gradient([&] { return combine(Operation::kept_if, dy, mask); }),
                     right.gradient([&] { return combine(Operation::kept_unless, dy, mask); })};
  });
  return y;
}

Tensor pow(const Tensor& x, float exponent) {
  require_floating("pow", x);
  Tensor y = run(Operation::power, x.view(), {}, exponent);
  record(y, {x}, [x = x.detach(), exponent](const Tensor& dy) {
    return Gradients{dy * exponent * pow(x, exponent == 0 ? 0 : exponent - 1)};
  });
  return y;
}

Tensor operator+(const Tensor& a, float b) { return with_scalar(Operation::add, a, b); }
Tensor operator-(const Tensor& a, float b) { return a + -b; }
Tensor operator*(const Tensor& a, float b) { return with_scalar(Operation::multiply, a, b); }
Tensor operator/(const Tensor& a, float b) { return with_scalar(Operation::divide, a, b); }
Tensor operator*(float a, const Tensor& b) { return b * a; }
Tensor operator-(const Tensor& x) { return x * -1; }

}  // namespace ingot
