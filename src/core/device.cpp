#include "ingot/device.h"

#include <utility>

#include "core/runtime.h"

namespace ingot {

bool DeviceInfo::supports(DType dtype) const {
  if (dtype == DType::bf16) return stores_bf16;
  if (dtype == DType::f16) return stores_f16;
  return dtype != DType::fp8 || cuda_capability >= 89;
}

DType DeviceInfo::fastest_dtype() const {
  if (is_software) return DType::f32;
  if (cuda_capability >= 80 || bf16_matrix_tile > 0) return DType::bf16;
  return f16_matrix_tile > 0 ? DType::f16 : DType::f32;
}

const DeviceInfo& Device::info() const { return runtime_->info(); }

void Device::synchronize() const { runtime_->synchronize(); }

KernelObserver Device::observe(KernelObserver observer) const {
  return std::exchange(runtime_->observer(), std::move(observer));
}

OnCudaStream::OnCudaStream(Device device, void* stream)
    : device_(std::move(device)), previous_(device_.runtime().backend().swap_stream(stream)) {}

OnCudaStream::~OnCudaStream() { device_.runtime().backend().swap_stream(previous_); }

}  // namespace ingot
