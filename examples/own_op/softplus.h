#pragma once

#include <ingot/tensor.h>

/// log(1 + exp(x)), on any device and with its gradient.
ingot::Tensor softplus(const ingot::Tensor& x);
