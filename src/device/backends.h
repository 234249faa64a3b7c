#pragma once

#include <memory>

#include "core/backend.h"

namespace ingot {

// Each kind of device counts its devices, throwing the reason if it has none, and opens one.

int count_cpu_devices();
std::unique_ptr<Backend> open_cpu(int index, const DeviceOptions& options);

int count_cuda_devices();
std::unique_ptr<Backend> open_cuda(int index, const DeviceOptions& options);

int count_vulkan_devices();
std::unique_ptr<Backend> open_vulkan(int index, const DeviceOptions& options);

int count_webgpu_devices();
std::unique_ptr<Backend> open_webgpu(int index, const DeviceOptions& options);

}  // namespace ingot
