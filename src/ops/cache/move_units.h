#pragma once

#include "ingot/tensor.h"

// A unit is a page of a layer's cache, or a sequence's slot of its state. The i32 `packed` has one
// for each of the i32 `numbers`, side by side. Number 0 is passed over.

namespace ingot {

void pack_units(const Tensor& slots, const Tensor& numbers, const Tensor& packed);
void unpack_units(const Tensor& slots, const Tensor& numbers, const Tensor& packed);

}  // namespace ingot
