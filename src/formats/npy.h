#pragma once

#include <span>

#include "formats/file.h"
#include "ingot/shape.h"

namespace ingot {

/// Writes row-major f32 values in NumPy's format, version 1.0.
void write_npy(const Path& path, const Shape& shape, std::span<const float> values);

}  // namespace ingot
