#pragma once

#include "ops/shared/kernel_set.h"

namespace ingot {

/// The grid from which a GPU picks the weights of this tensor. Absent if its type has none.
kernels::Input grid_for(const View& weight);

}  // namespace ingot
