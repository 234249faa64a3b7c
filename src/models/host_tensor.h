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

/// A tensor in its own type or a floating-point one and, for a matrix, optionally transposed.
HostTensor convert(const StoredTensor& tensor, DType dtype, bool transpose = false);

/// RoPE turns pairs of a head's rows. The decoder pairs each row of a head's first half with one of
/// its second, and some GGUF families keep the two side by side.
enum class RowPairs : uint8_t { halves, neighbours };

/// Rearranges each head's rows, or elements of a vector, from the other order into `order`.
void arrange_pairs(HostTensor& tensor, int64_t head_size, RowPairs order);

}  // namespace ingot
