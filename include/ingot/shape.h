#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ingot {

/// Sizes from the outermost dimension to the innermost. A scalar's shape is empty.
using Shape = std::vector<int64_t>;

int64_t element_count(const Shape& shape);

/// For example "[8, 768]".
std::string to_string(const Shape& shape);

}  // namespace ingot
