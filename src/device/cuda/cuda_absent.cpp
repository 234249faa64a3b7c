// Stands in for the CUDA device in a build without nvcc.

#include "core/error.h"
#include "device/backends.h"

namespace ingot {

int count_cuda_devices() { fail("this build has no CUDA device; build again with nvcc on PATH"); }

std::unique_ptr<Backend> open_cuda(int /*index*/, const DeviceOptions& /*options*/) {
  count_cuda_devices();
  return nullptr;
}

}  // namespace ingot
