#pragma once

#include "kernels/constants/norm_backward.h"

namespace ingot {

using slang::norm_backward::Partials;

}  // namespace ingot
