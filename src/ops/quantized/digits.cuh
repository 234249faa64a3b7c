#pragma once

#include "ops/quantized/digits.h"
#include "ops/shared/tensor_cores.cuh"

namespace digits = ingot::digits;

template <typename Element>
constexpr uint digit_count_of = sizeof(Element) == 4 ? digits::wide_count : digits::narrow_count;
