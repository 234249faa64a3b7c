#include "ops/shared/checks.h"

#include "ops/shared/rows.h"

namespace ingot {

void require_floating(const char* op, const Tensor& x) {
  if (!is_floating(x.dtype())) {
    fail("{}: expected floating-point values, got {}", op, to_string(x.dtype()));
  }
}

void require_ids(const char* op, const Tensor& ids) {
  if (ids.dtype() != DType::i32) fail("{}: expected i32 ids, got {}", op, to_string(ids.dtype()));
}

void require_rank_at_least(const char* op, const Tensor& x, int rank) {
  if (x.rank() < rank) {
    fail("{}: expected {} or more dimensions, got {}", op, rank, to_string(x.shape()));
  }
}

void require_same_device(const char* op, const Tensor& x, std::initializer_list<Tensor> others) {
  for (const Tensor& other : others) {
    if (!other.defined() || other.device() == x.device()) continue;
    fail("{}: tensors are on different devices: {} and {}{}", op, x.device().name(),
         other.device().name(),
         x.device().name() == other.device().name() ? ", which was opened twice" : "");
  }
}

void require_vector(const char* op, const char* role, const Tensor& vector, const Tensor& x,
                    int64_t size) {
  if (!vector.defined()) return;
  require_floating(op, vector);
  require_same_device(op, x, {vector});
  if (vector.shape() != Shape{size}) {
    fail("{}: the {} must be [{}], got {}", op, role, size, to_string(vector.shape()));
  }
}

void require_example_positions(const char* op, const Tensor& positions, const Tensor& x) {
  if (!positions.defined()) return;
  require_ids(op, positions);
  require_same_device(op, x, {positions});
  if (const Shape expected{x.size(0), x.size(1)}; positions.shape() != expected) {
    fail("{}: the example positions must be {}, got {}", op, to_string(expected),
         to_string(positions.shape()));
  }
}

View require_rows(const char* op, const char* role, const Tensor& matrix, const Tensor& like) {
  if (!matrix.defined()) fail("{}: needs {}", op, role);
  require_floating(op, like);
  require_rank_at_least(op, like, 1);
  require_same_device(op, like, {matrix});
  if (matrix.shape() != like.shape() || matrix.dtype() != like.dtype()) {
    fail("{}: {} must be {} {}, got {} {}", op, role, to_string(like.dtype()),
         to_string(like.shape()), to_string(matrix.dtype()), to_string(matrix.shape()));
  }
  const std::optional<View> rows = try_rows(matrix.view());
  if (!rows) fail("{}: the rows of {} must each be contiguous, and evenly spaced", op, role);
  return *rows;
}

View require_array(const char* op, const char* role, const Tensor& array, const Tensor& like,
                   DType dtype, const Shape& shape) {
  if (!array.defined()) fail("{}: needs {}", op, role);
  require_same_device(op, like, {array});
  if (array.dtype() != dtype || array.element_count() != element_count(shape) ||
      !array.is_contiguous()) {
    fail("{}: {} must be contiguous {} {}, got {} {}", op, role, to_string(dtype), to_string(shape),
         to_string(array.dtype()), to_string(array.shape()));
  }
  return array.view().reshape(shape);
}

Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    if (size == 1) {
      size = shorter[i];
    } else if (shorter[i] != 1 && shorter[i] != size) {
      fail("{}: shapes do not broadcast: {} and {}", op, to_string(a), to_string(b));
    }
  }
  return result;
}

}  // namespace ingot
