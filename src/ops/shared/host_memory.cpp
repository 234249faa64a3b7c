#include "ops/shared/host_memory.h"

#include "core/dtype.h"
#include "ops/shared/simd.h"

namespace ingot {

void copy_floats(const Binding& source, size_t index, size_t count, float* destination,
                 size_t stride) {
  const size_t element_bytes = size_of(source.dtype);
  const std::byte* first = host_address(source) + index * element_bytes;
  if (stride == 1) return simd::widen(source.dtype, first, destination, count);
  if (source.dtype == DType::f32) {
    const auto* values = reinterpret_cast<const float*>(first);
    for (size_t i = 0; i < count; ++i) destination[i] = values[i * stride];
    return;
  }
  for (size_t i = 0; i < count; ++i) {
    widen(source.dtype, first + i * stride * element_bytes, destination + i, 1);
  }
}

const float* load_floats(const Binding& source, size_t index, size_t count, Scratch& scratch,
                         size_t stride) {
  if (source.dtype == DType::f32 && stride == 1) return elements<float>(source) + index;
  float* values = scratch.floats(count);
  copy_floats(source, index, count, values, stride);
  return values;
}

float* room_for(const Binding& destination, size_t index, size_t count, Scratch& scratch) {
  return destination.dtype == DType::f32 ? elements<float>(destination) + index
                                         : scratch.floats(count);
}

void store_floats(const Binding& destination, size_t index, size_t count, const float* values,
                  size_t stride) {
  const size_t element_bytes = size_of(destination.dtype);
  std::byte* first = host_address(destination) + index * element_bytes;
  if (first == reinterpret_cast<const std::byte*>(values)) return;
  if (stride == 1) return simd::narrow(destination.dtype, values, first, count);
  for (size_t i = 0; i < count; ++i) {
    narrow(destination.dtype, values + i, first + i * stride * element_bytes, 1);
  }
}

}  // namespace ingot
