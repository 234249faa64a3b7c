#include "models/host_tensor.h"

#include <algorithm>

#include "core/dtype.h"

namespace ingot {
namespace {

std::vector<float> transposed(const std::vector<float>& values, int64_t rows, int64_t columns) {
  // A band of rows at a time, so that each cache line is filled by one visit.
  constexpr int64_t band = 16;
  std::vector<float> result(values.size());
  for (int64_t first = 0; first < rows; first += band) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < std::min(first + band, rows); ++row) {
        result[column * rows + row] = values[row * columns + column];
      }
    }
  }
  return result;
}

}  // namespace

HostTensor HostTensor::zeros(DType dtype, Shape shape) {
  const size_t size_bytes = size_of(dtype, element_count(shape));
  return {dtype, std::move(shape), std::vector<std::byte>(size_bytes)};
}

HostTensor HostTensor::read(const Tensor& tensor) {
  return {tensor.dtype(), tensor.shape(), tensor.to_bytes()};
}

HostTensors read_tensors(const std::vector<NamedTensor>& tensors) {
  HostTensors result;
  for (const auto& [name, tensor] : tensors) result[name] = HostTensor::read(tensor);
  return result;
}

HostTensor convert(const StoredTensor& tensor, DType dtype, bool transpose) {
  if (tensor.dtype() == dtype && !transpose) {
    return {dtype, tensor.shape, {tensor.bytes.begin(), tensor.bytes.end()}};
  }
  std::vector<float> values(element_count(tensor.shape));
  widen(tensor.dtype().value(), tensor.bytes.data(), values.data(), values.size());

  HostTensor result = HostTensor::zeros(dtype, tensor.shape);
  if (transpose) {
    values = transposed(values, tensor.shape[0], tensor.shape[1]);
    std::ranges::reverse(result.shape);
  }
  narrow(dtype, values.data(), result.bytes.data(), values.size());
  return result;
}

void arrange_pairs(HostTensor& tensor, int64_t head_size, RowPairs order) {
  const size_t row_bytes = tensor.bytes.size() / tensor.shape[0];
  std::vector<std::byte> before(head_size * row_bytes);
  for (int64_t first = 0; first < tensor.shape[0]; first += head_size) {
    std::byte* head = &tensor.bytes[first * row_bytes];
    std::copy_n(head, before.size(), before.data());
    for (int64_t beside = 0; beside < head_size; ++beside) {
      const int64_t apart = beside / 2 + beside % 2 * (head_size / 2);
      const auto [from, to] =
          order == RowPairs::halves ? std::pair(beside, apart) : std::pair(apart, beside);
      std::copy_n(&before[from * row_bytes], row_bytes, head + to * row_bytes);
    }
  }
}

}  // namespace ingot
