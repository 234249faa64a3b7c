#include "device/cuda/cuda_driver.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include "core/error.h"
#include "core/launch.h"

namespace ingot::cuda {

Driver::Driver() { check(cuInit(0), "start"); }

void Driver::check(CUresult result, const char* action) const {
  if (result == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  cuGetErrorString(result, &reason);
  fail("CUDA could not {}: {}", action, reason != nullptr ? reason : "unknown error");
}

DeviceInfo describe(const Driver& driver, CUdevice device, int index) {
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    driver.check(driver.cuDeviceGetAttribute(&value, which, device), "describe the device");
    return value;
  };
  std::array<char, 256> name{};
  driver.check(driver.cuDeviceGetName(name.data(), name.size(), device), "name the device");
  size_t memory_bytes = 0;
  driver.check(driver.cuDeviceTotalMem(&memory_bytes, device), "measure its memory");
  const int major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  // Every GPU with clusters takes 8 blocks. Those for data centres take 16, if the kernel asks.
  const int max_cluster_size = major == 9 || major == 10 ? 16 : 8;
  return {
      .name = fmt::format("cuda:{}", index),
      .hardware = name.data(),
      .memory_bytes = memory_bytes,
      .max_binding_bytes = std::numeric_limits<size_t>::max(),
      .shared_memory_bytes =
          static_cast<size_t>(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)),
      .subgroup_size = attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE),
      .compute_units = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .max_cluster_size = major >= 9 ? max_cluster_size : 1,
      .has_vector_access = true,
      .stores_f16 = true,
      .stores_bf16 = true,
      .cuda_capability = 10 * major + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
  };
}

void require_code_for(const Driver& driver, const DeviceInfo& device) {
  const int capability = device.cuda_capability;
  if (capability < 75)
    fail("{} is older than compute capability 7.5. Use --device vulkan.", device.hardware);
  // Machine code serves later GPUs of its generation, but only 8.9's has the kernels for fp8.
  const bool has_machine_code =
      std::ranges::any_of(std::initializer_list<int>{INGOT_MACHINE_CODE}, [&](int built) {
        return built / 10 == capability / 10 && built <= capability &&
               (built == 89 || capability != 89);
      });
  if (!has_machine_code && capability < 80) {
    fail("this build has no code for {}. Build with -DINGOT_MACHINE_CODE=75.", device.hardware);
  }

  // PTX needs a driver as new as the compiler, and machine code one of its major version.
  const int needed = has_machine_code ? CUDA_VERSION / 1000 * 1000 : CUDA_VERSION;
  int version = 0;
  driver.check(driver.cuDriverGetVersion(&version), "tell its version");
  if (version < needed) {
    fail("the driver supports CUDA {}.{} and this build needs {}.{}", version / 1000,
         version % 1000 / 10, needed / 1000, needed % 1000 / 10);
  }
}

CUtensorMap tensor_map(const Driver& driver, void* address, std::span<const std::byte> value) {
  TileLayout layout;
  std::memcpy(&layout, value.data(), sizeof layout);
  const std::array<cuuint64_t, 2> sizes{layout.width_bytes, layout.row_count};
  const std::array<cuuint32_t, 2> tile{TileLayout::row_bytes,
                                       static_cast<cuuint32_t>(layout.tile_rows)};
  const std::array<cuuint32_t, 2> steps{1, 1};
  CUtensorMap map;
  driver.check(
      driver.cuTensorMapEncodeTiled(
          &map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 2, address, sizes.data(), &layout.stride_bytes,
          tile.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
          CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
      "describe a matrix");
  return map;
}

}  // namespace ingot::cuda
