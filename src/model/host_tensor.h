#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "formats/safetensors.h"
#include "ingot/tensor.h"

namespace ingot {

/// A row-major array in the host's memory, which another thread may write to a file.
struct HostTensor {
  DType dtype = DType::f32;
  Shape shape;
  std::vector<std::byte> bytes;

  static HostTensor zeros(DType dtype, Shape shape);
  static HostTensor read(const Tensor& tensor);

  StoredTensor stored() const { return {stored_type(dtype), shape, bytes}; }
};

using HostTensors = std::map<std::string, HostTensor>;

HostTensors read_tensors(const std::vector<NamedTensor>& tensors);

/// A tensor in another type and, for a matrix, optionally transposed.
HostTensor convert(const StoredTensor& tensor, DType dtype, bool transpose = false);

}  // namespace ingot
