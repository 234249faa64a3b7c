#include "ingot/shape.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/error.h"

namespace ingot {

int64_t element_count(const Shape& shape) {
  // Leaves room to multiply by an element's size, also where size_t has 32 bits.
  constexpr int64_t limit = sizeof(size_t) == 4 ? int64_t{1} << 29 : int64_t{1} << 56;
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0) fail("shape {} has a negative size", to_string(shape));
    // An empty tensor still has strides, which are products of its other sizes.
    if (size == 0) continue;
    if (count > limit / size) fail("shape {} is too large", to_string(shape));
    count *= size;
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

}  // namespace ingot
