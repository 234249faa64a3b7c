#pragma once

#include "ingot/autograd.h"

namespace ingot {

/// `record` for an op with several outputs. One that was not used has a gradient of zeros.
void record_all(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                std::function<Gradients(const std::vector<Tensor>& output_gradients)> gradient);

}  // namespace ingot
