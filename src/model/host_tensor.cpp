#include "model/host_tensor.h"

#include <algorithm>

#include "core/dtype.h"
#include "core/error.h"
#include "ops/quantized/quantize.h"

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
  if (!is_quantized(dtype)) {
    narrow(dtype, values.data(), result.bytes.data(), values.size());
  } else if (!quantize(dtype, values.data(), result.bytes.data(), values.size())) {
    fail("a tensor has a value that {} cannot hold", to_string(dtype));
  }
  return result;
}

}  // namespace ingot
