#pragma once

#include <cuda.h>

#include <functional>
#include <memory>
#include <span>

#include "core/owned.h"
#include "core/shared_library.h"
#include "ingot/device.h"

namespace ingot::cuda {

/// The functions of the CUDA driver that Ingot calls. Making one loads and initialises the driver.
struct Driver {
  Driver();

  /// Throws unless `result` is success. `action` completes "CUDA could not ...".
  void check(CUresult result, const char* action) const;

  SharedLibrary library{os::Library::cuda};
  INGOT_IMPORT(library, cuCtxSetCurrent);
  INGOT_IMPORT(library, cuDeviceGet);
  INGOT_IMPORT(library, cuDeviceGetAttribute);
  INGOT_IMPORT(library, cuDeviceGetCount);
  INGOT_IMPORT(library, cuDeviceGetName);
  INGOT_IMPORT(library, cuDevicePrimaryCtxRelease);
  INGOT_IMPORT(library, cuDevicePrimaryCtxRetain);
  INGOT_IMPORT(library, cuDeviceTotalMem);
  INGOT_IMPORT(library, cuDriverGetVersion);
  INGOT_IMPORT(library, cuEventCreate);
  INGOT_IMPORT(library, cuEventDestroy);
  INGOT_IMPORT(library, cuEventElapsedTime);
  INGOT_IMPORT(library, cuEventRecordWithFlags);
  INGOT_IMPORT(library, cuEventSynchronize);
  INGOT_IMPORT(library, cuFuncSetAttribute);
  INGOT_IMPORT(library, cuGetErrorString);
  INGOT_IMPORT(library, cuGraphDestroy);
  INGOT_IMPORT(library, cuGraphExecDestroy);
  INGOT_IMPORT(library, cuGraphInstantiateWithFlags);
  INGOT_IMPORT(library, cuGraphLaunch);
  INGOT_IMPORT(library, cuGraphUpload);
  INGOT_IMPORT(library, cuInit);
  INGOT_IMPORT(library, cuLaunchKernelEx);
  INGOT_IMPORT(library, cuMemAlloc);
  INGOT_IMPORT(library, cuMemAllocHost);
  INGOT_IMPORT(library, cuMemFree);
  INGOT_IMPORT(library, cuMemFreeHost);
  INGOT_IMPORT(library, cuMemGetInfo);
  INGOT_IMPORT(library, cuMemcpyDtoHAsync);
  INGOT_IMPORT(library, cuMemcpyHtoDAsync);
  INGOT_IMPORT(library, cuModuleGetFunction);
  INGOT_IMPORT(library, cuModuleLoadData);
  INGOT_IMPORT(library, cuModuleUnload);
  INGOT_IMPORT(library, cuStreamBeginCapture);
  INGOT_IMPORT(library, cuStreamCreate);
  INGOT_IMPORT(library, cuStreamDestroy);
  INGOT_IMPORT(library, cuStreamEndCapture);
  INGOT_IMPORT(library, cuStreamSynchronize);
  INGOT_IMPORT(library, cuStreamWaitEvent);
  INGOT_IMPORT(library, cuTensorMapEncodeTiled);
};

DeviceInfo describe(const Driver& driver, CUdevice device, int index);

/// Throws unless the build has kernels that this GPU runs, and its driver reads.
void require_code_for(const Driver& driver, const DeviceInfo& device);

/// For a TileLayout. Tiles arrive with the 16-byte pieces of each row shuffled, and with zeros
/// beyond the matrix.
CUtensorMap tensor_map(const Driver& driver, void* address, std::span<const std::byte> value);

}  // namespace ingot::cuda
