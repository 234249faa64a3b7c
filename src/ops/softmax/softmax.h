#pragma once

#include "kernels/constants/softmax.h"

namespace ingot {

using slang::softmax::MaskKind;

}  // namespace ingot
