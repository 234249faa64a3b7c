#include "device/cuda/cuda_driver.h"

#include "core/error.h"

namespace ingot::cuda {

Driver::Driver() {
  check(cuInit(0), "start");
  // Kernels are embedded as PTX, which only a driver as new as the compiler can read.
  int version = 0;
  check(cuDriverGetVersion(&version), "tell its version");
  if (version < CUDA_VERSION) {
    fail("the driver supports CUDA {}.{} and this build needs {}.{}", version / 1000,
         version % 1000 / 10, CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10);
  }
}

void Driver::check(CUresult result, const char* action) const {
  if (result == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  cuGetErrorString(result, &reason);
  fail("CUDA could not {}: {}", action, reason != nullptr ? reason : "unknown error");
}

}  // namespace ingot::cuda
