#pragma once

#include "kernels/constants/activation.h"

namespace ingot {

using slang::activation::Curve;

}  // namespace ingot
