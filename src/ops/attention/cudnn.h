#pragma once

#include "ops/attention/flash.h"

// Attention through cuDNN. Its `log_sums` are its own, so one attention takes both passes or
// neither.

namespace ingot {

/// Fills the output and the sums. Returns false, having queued nothing, where cuDNN is missing or
/// has no kernel for this attention.
bool forward_with_cudnn(const Flash& flash);

/// Each gradient has the shape of its operand.
void backward_with_cudnn(const Flash& flash, const View& upstream, const View& query_gradient,
                         const View& key_gradient, const View& value_gradient);

/// Whether the device runs CUDA code and cuDNN can be loaded.
bool has_cudnn(const Device& device);

}  // namespace ingot
