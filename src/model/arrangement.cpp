#include "model/arrangement.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace ingot {
namespace {

enum class Way : uint8_t { to_file, from_file };

/// Within each stretch of `count` units.
void reorder(HostTensor& tensor, const Arrangement::Order& order, int64_t count, size_t unit_bytes,
             Way way) {
  std::vector<std::byte> before(count * unit_bytes);
  for (size_t first = 0; first < tensor.bytes.size(); first += before.size()) {
    std::copy_n(&tensor.bytes[first], before.size(), before.data());
    for (int64_t ours = 0; ours < count; ++ours) {
      const auto [from, to] =
          way == Way::to_file ? std::pair(ours, order(ours)) : std::pair(order(ours), ours);
      std::copy_n(&before[from * unit_bytes], unit_bytes, &tensor.bytes[first + to * unit_bytes]);
    }
  }
}

void change_rows(const Arrangement& how, HostTensor& tensor, Way way) {
  if (how.column_runs) {
    reorder(tensor, how.column_runs, tensor.shape.back() / how.run_length,
            size_of(tensor.dtype, how.run_length), way);
  }
  if (how.values == Arrangement::Values::same) return;
  for (float& value :
       std::span(reinterpret_cast<float*>(tensor.bytes.data()), element_count(tensor.shape))) {
    if (how.values == Arrangement::Values::less_one) {
      value += way == Way::to_file ? -1.0F : 1.0F;
    } else {
      value = way == Way::to_file ? -std::exp(value) : std::log(-value);
    }
  }
}

}  // namespace

Shape Arrangement::stored_shape(Shape shape) const {
  if (is_transposed) std::ranges::reverse(shape);
  if (squeezed) shape.erase(shape.begin() + *squeezed);
  return shape;
}

bool Arrangement::suits(DType dtype) const {
  return (values == Values::same || dtype == DType::f32) &&
         (!column_runs || run_length % block_length(dtype) == 0);
}

HostTensor Arrangement::stored(HostTensor tensor) const {
  if (is_transposed && tensor.shape.size() == 2)
    return convert(tensor.stored(), tensor.dtype, true);
  change_rows(*this, tensor, Way::to_file);
  if (rows)
    reorder(tensor, rows, tensor.shape[0], tensor.bytes.size() / tensor.shape[0], Way::to_file);
  return tensor;
}

void Arrangement::restore_rows(HostTensor& tensor) const {
  change_rows(*this, tensor, Way::from_file);
}

}  // namespace ingot
