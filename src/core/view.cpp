#include "core/view.h"

#include <algorithm>
#include <bit>

#include "core/error.h"
#include "core/runtime.h"

namespace ingot {
namespace {

// Kernels read blocks 16 bytes at a time.
constexpr size_t quantized_alignment = 16;

Shape contiguous_strides(const Shape& shape) {
  element_count(shape);  // Refuses one whose strides would overflow.
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0;) {
    strides[i] = stride;
    stride *= shape[i];
  }
  return strides;
}

void require_whole_blocks(const Shape& shape, DType dtype) {
  if (is_quantized(dtype) && (shape.empty() || shape.back() % block_length(dtype) != 0)) {
    fail("the rows of a {} tensor must be whole blocks of {}, unlike those of {}", to_string(dtype),
         block_length(dtype), to_string(shape));
  }
}

}  // namespace

View View::allocate(const Device& device, Shape shape, DType dtype) {
  if (!device.info().supports(dtype)) {
    fail("{} cannot store {}. Try --dtype f32.", device.name(), to_string(dtype));
  }
  require_whole_blocks(shape, dtype);
  View view = outline(device, std::move(shape), dtype);
  view.block = device.runtime().allocate(size_of(dtype, view.element_count()));
  return view;
}

View View::outline(const Device& device, Shape shape, DType dtype) {
  Shape strides = contiguous_strides(shape);
  return {device, nullptr, dtype, 0, std::move(shape), std::move(strides)};
}

View View::borrow(const Device& device, void* data, Shape shape, DType dtype, Shape strides) {
  const bool has_elements = ingot::element_count(shape) > 0;
  if (strides.empty()) strides = contiguous_strides(shape);
  if (strides.size() != shape.size() ||
      std::ranges::any_of(strides, [](int64_t it) { return it < 0; })) {
    fail("borrow: {} cannot have the strides {}", to_string(shape), to_string(strides));
  }
  require_whole_blocks(shape, dtype);
  const auto address = std::bit_cast<uintptr_t>(data);
  const size_t alignment = is_quantized(dtype) ? quantized_alignment : size_of(dtype);
  if ((address == 0 && has_elements) || address % alignment != 0) {
    fail("borrow: the pointer is null, or not aligned for {}", to_string(dtype));
  }
  // Ops learn a view's alignment from its offset, so the block starts where an allocated one would.
  const size_t lead_bytes = is_quantized(dtype) ? 0 : address % binding_alignment;
  auto block = std::make_shared<Block>();
  block->buffer = device.runtime().backend().borrow(std::bit_cast<void*>(address - lead_bytes));
  block->lease = block;
  return {
      device,           std::move(block),  dtype, static_cast<int64_t>(lead_bytes / size_of(dtype)),
      std::move(shape), std::move(strides)};
}

bool View::is_contiguous() const {
  int64_t expected = 1;
  for (int i = rank(); i-- > 0;) {
    if (shape[i] != 1 && strides[i] != expected) return element_count() == 0;
    expected *= shape[i];
  }
  return true;
}

Binding View::binding() const {
  if (!present()) return {};
  if (element_count() == 0) return {block.get(), 0, 0, dtype};
  int64_t span = 1;
  for (int i = 0; i < rank(); ++i) span += (shape[i] - 1) * strides[i];
  return {block.get(), size_of(dtype, offset), size_of(dtype, span), dtype};
}

View View::slice(int dimension, Range range) const {
  if (!present()) return {};
  View result = *this;
  result.offset += range.begin * strides[dimension];
  result.shape[dimension] = range.size();
  return result;
}

View View::select(int dimension, int64_t index) const {
  View result = slice(dimension, {index, index + 1});
  result.shape.erase(result.shape.begin() + dimension);
  result.strides.erase(result.strides.begin() + dimension);
  return result;
}

View View::transpose(int first, int second) const {
  View result = *this;
  std::swap(result.shape[first], result.shape[second]);
  std::swap(result.strides[first], result.strides[second]);
  return result;
}

View View::broadcast(const Shape& new_shape) const {
  View result = *this;
  result.shape = new_shape;
  result.strides.assign(new_shape.size(), 0);
  const int added = result.rank() - rank();
  for (int i = 0; i < rank(); ++i) {
    if (shape[i] == new_shape[added + i]) result.strides[added + i] = strides[i];
  }
  return result;
}

std::optional<View> View::try_reshape(const Shape& new_shape) const {
  View result = *this;
  result.shape = new_shape;
  result.strides = contiguous_strides(new_shape);
  if (is_contiguous()) return result;

  // From the inside out, cut each new dimension from a run of evenly spaced elements, extending the
  // run over old dimensions for as long as they continue it.
  int old = rank();
  int64_t run_size = 1;
  int64_t run_stride = 1;
  for (int i = result.rank(); i-- > 0;) {
    while (run_size % new_shape[i] != 0) {
      if (shape[--old] == 1) continue;
      if (run_size == 1) run_stride = strides[old];
      if (strides[old] != run_stride * run_size) return std::nullopt;
      run_size *= shape[old];
    }
    result.strides[i] = run_stride;
    run_size /= new_shape[i];
    run_stride *= new_shape[i];
  }
  return result;
}

int resolve_dimension(const char* op, const Shape& shape, int dimension) {
  const int rank = static_cast<int>(shape.size());
  if (dimension < -rank || dimension >= rank) {
    fail("{}: {} has no dimension {}", op, to_string(shape), dimension);
  }
  return dimension < 0 ? dimension + rank : dimension;
}

}  // namespace ingot
