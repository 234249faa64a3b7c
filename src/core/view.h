#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "core/launch.h"
#include "ingot/device.h"
#include "ingot/shape.h"

namespace ingot {

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

/// Where a tensor's elements are: a Tensor without its tape. Offsets and strides count elements.
/// Its functions trust their arguments, which ops have checked. Slicing an absent view gives one.
struct View {
  Device device{nullptr};
  std::shared_ptr<Block> block;
  DType dtype = DType::f32;
  int64_t offset = 0;
  Shape shape;
  Shape strides;

  static View allocate(const Device& device, Shape shape, DType dtype);
  /// Contiguous, and without memory.
  static View outline(const Device& device, Shape shape, DType dtype);
  static View borrow(const Device& device, void* data, Shape shape, DType dtype, Shape strides);

  bool present() const { return block != nullptr; }
  int rank() const { return static_cast<int>(shape.size()); }
  int64_t element_count() const { return ingot::element_count(shape); }
  bool is_contiguous() const;

  /// From the first element to the last.
  Binding binding() const;

  View slice(int dimension, Range range) const;
  /// Drops `dimension`.
  View select(int dimension, int64_t index) const;
  View transpose(int first, int second) const;
  View broadcast(const Shape& new_shape) const;
  /// Nothing when no strides give that shape, so that the elements would have to be copied.
  std::optional<View> try_reshape(const Shape& new_shape) const;
  /// For a shape that is known to need no copy.
  View reshape(const Shape& new_shape) const { return try_reshape(new_shape).value(); }
};

/// Makes a dimension that may count from the end non-negative, or throws in the name of `op`.
int resolve_dimension(const char* op, const Shape& shape, int dimension);

}  // namespace ingot
