#pragma once

#include <vector>

#include "ingot/shape.h"

namespace ingot::testing {

/// On each side of the widths at which a team doubles, outgrows a subgroup, and can no longer hold
/// its row in f32 or in 16 bits. Odd widths start each row at another distance from alignment.
inline const std::vector<Shape> held_shapes{
    {3, 1},    {300, 7},   {9, 32},   {70, 33},  {2, 5, 256}, {9, 257},  {3, 2048},  {3, 2049},
    {5, 1024}, {40, 1025}, {2, 4096}, {3, 4097}, {2, 8192},   {3, 8193}, {2, 16384}, {3, 16385}};

/// Room for the longest tensor that one row of `shape` needs, and for few such rows.
inline size_t binding_for(const Shape& shape) { return 12 * shape.back() + (64 << 10); }

}  // namespace ingot::testing
