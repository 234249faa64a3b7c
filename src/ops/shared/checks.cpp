#include "ops/shared/checks.h"

namespace ingot {

void require_floating(const char* op, const Tensor& x) {
  if (!is_floating(x.dtype())) fail("{}: expected floating-point values, got i32", op);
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
