#pragma once

#include <cuda.h>

#include "core/backend.h"

// What a launch's `call` needs to hand work to one of NVIDIA's libraries.

namespace ingot::cuda {

/// The first element of a binding on a CUDA device; null if it is absent.
void* device_address(const Binding& binding);

/// Makes the device current on this thread, and returns the stream that all its work is on.
CUstream use_stream(Backend& backend);

}  // namespace ingot::cuda
