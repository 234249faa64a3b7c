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

/// Calls `copy(own offset, offset in the whole, size)`, all in bytes, for each run of a share's
/// elements. The rows of `own` are the share's from `first_row` on.
template <typename Copy>
void for_each_run(const Arrangement& how, const HostTensor& own, int64_t first_row,
                  const Copy& copy) {
  const int64_t length = own.shape.back();
  const size_t run_bytes = size_of(own.dtype, how.step == 1 ? length : 1);
  const int64_t run_count = how.step == 1 ? 1 : length;
  for (int64_t row = 0; row < element_count(own.shape) / length; ++row) {
    const size_t start = size_of(own.dtype, how.share(first_row + row));
    for (int64_t run = 0; run < run_count; ++run)
      copy((row * run_count + run) * run_bytes, start + run * how.step * run_bytes, run_bytes);
  }
}

}  // namespace

Shape Arrangement::stored_shape(Shape own) const {
  if (is_transposed) std::ranges::reverse(own);
  if (squeezed) own.erase(own.begin() + *squeezed);
  return shape.value_or(own);
}

bool Arrangement::suits(DType dtype) const {
  return (values == Values::same || dtype == DType::f32) && (step == 1 || !is_quantized(dtype)) &&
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

HostTensor Arrangement::take_share(const StoredTensor& whole, Shape own, Range range) const {
  const DType dtype = whole.dtype().value();
  if (!suits(dtype)) return take_share(convert(whole, DType::f32).stored(), std::move(own), range);
  const int64_t first_row = range.begin * (element_count(own) / own.front() / own.back());
  own.front() = range.size();
  HostTensor result = HostTensor::zeros(dtype, std::move(own));
  for_each_run(*this, result, first_row, [&](size_t to, size_t from, size_t size_bytes) {
    std::copy_n(&whole.bytes[from], size_bytes, &result.bytes[to]);
  });
  return result;
}

void Arrangement::put_share(const HostTensor& own, HostTensor& whole) const {
  for_each_run(*this, own, 0, [&](size_t from, size_t to, size_t size_bytes) {
    std::copy_n(&own.bytes[from], size_bytes, &whole.bytes[to]);
  });
}

}  // namespace ingot
