#pragma once

#include <webgpu.h>
#include <wgpu.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/owned.h"
#include "core/shared_library.h"

namespace ingot::webgpu {

inline WGPUStringView to_view(std::string_view text) { return {text.data(), text.size()}; }

inline std::string to_text(WGPUStringView view) {
  if (view.data == nullptr) return {};
  return view.length == WGPU_STRLEN ? std::string(view.data) : std::string(view.data, view.length);
}

/// The WebGPU functions that Ingot calls: wgpu-native's, or in a browser those of apps/web's glue.
struct Api {
#ifdef __EMSCRIPTEN__
#define INGOT_WEBGPU_FUNCTION(name) decltype(::name)* name = ::name
#else
  SharedLibrary library{os::Library::wgpu};
#define INGOT_WEBGPU_FUNCTION(name) INGOT_IMPORT(library, name)
#endif
  INGOT_WEBGPU_FUNCTION(wgpuAdapterGetInfo);
  INGOT_WEBGPU_FUNCTION(wgpuAdapterGetLimits);
  INGOT_WEBGPU_FUNCTION(wgpuAdapterHasFeature);
  INGOT_WEBGPU_FUNCTION(wgpuAdapterInfoFreeMembers);
  INGOT_WEBGPU_FUNCTION(wgpuAdapterRelease);
  INGOT_WEBGPU_FUNCTION(wgpuAdapterRequestDevice);
  INGOT_WEBGPU_FUNCTION(wgpuBindGroupLayoutRelease);
  INGOT_WEBGPU_FUNCTION(wgpuBindGroupRelease);
  INGOT_WEBGPU_FUNCTION(wgpuBufferDestroy);
  INGOT_WEBGPU_FUNCTION(wgpuBufferGetConstMappedRange);
  INGOT_WEBGPU_FUNCTION(wgpuBufferMapAsync);
  INGOT_WEBGPU_FUNCTION(wgpuBufferRelease);
  INGOT_WEBGPU_FUNCTION(wgpuBufferUnmap);
  INGOT_WEBGPU_FUNCTION(wgpuCommandBufferRelease);
  INGOT_WEBGPU_FUNCTION(wgpuCommandEncoderBeginComputePass);
  INGOT_WEBGPU_FUNCTION(wgpuCommandEncoderCopyBufferToBuffer);
  INGOT_WEBGPU_FUNCTION(wgpuCommandEncoderFinish);
  INGOT_WEBGPU_FUNCTION(wgpuCommandEncoderRelease);
  INGOT_WEBGPU_FUNCTION(wgpuCommandEncoderResolveQuerySet);
  INGOT_WEBGPU_FUNCTION(wgpuComputePassEncoderDispatchWorkgroups);
  INGOT_WEBGPU_FUNCTION(wgpuComputePassEncoderEnd);
  INGOT_WEBGPU_FUNCTION(wgpuComputePassEncoderRelease);
  INGOT_WEBGPU_FUNCTION(wgpuComputePassEncoderSetBindGroup);
  INGOT_WEBGPU_FUNCTION(wgpuComputePassEncoderSetPipeline);
  INGOT_WEBGPU_FUNCTION(wgpuComputePipelineRelease);
  INGOT_WEBGPU_FUNCTION(wgpuCreateInstance);
  INGOT_WEBGPU_FUNCTION(wgpuDeviceCreateBindGroup);
  INGOT_WEBGPU_FUNCTION(wgpuDeviceCreateBindGroupLayout);
  INGOT_WEBGPU_FUNCTION(wgpuDeviceCreateBuffer);
  INGOT_WEBGPU_FUNCTION(wgpuDeviceCreateCommandEncoder);
  INGOT_WEBGPU_FUNCTION(wgpuDeviceCreateComputePipeline);
  INGOT_WEBGPU_FUNCTION(wgpuDeviceCreatePipelineLayout);
  INGOT_WEBGPU_FUNCTION(wgpuDeviceCreateQuerySet);
  INGOT_WEBGPU_FUNCTION(wgpuDeviceCreateShaderModule);
  INGOT_WEBGPU_FUNCTION(wgpuDeviceGetLimits);
  INGOT_WEBGPU_FUNCTION(wgpuDeviceGetQueue);
  INGOT_WEBGPU_FUNCTION(wgpuDevicePoll);
  INGOT_WEBGPU_FUNCTION(wgpuDevicePopErrorScope);
  INGOT_WEBGPU_FUNCTION(wgpuDevicePushErrorScope);
  INGOT_WEBGPU_FUNCTION(wgpuDeviceRelease);
  INGOT_WEBGPU_FUNCTION(wgpuInstanceEnumerateAdapters);
  INGOT_WEBGPU_FUNCTION(wgpuInstanceProcessEvents);
  INGOT_WEBGPU_FUNCTION(wgpuInstanceRelease);
  INGOT_WEBGPU_FUNCTION(wgpuPipelineLayoutRelease);
  INGOT_WEBGPU_FUNCTION(wgpuQuerySetRelease);
  INGOT_WEBGPU_FUNCTION(wgpuQueueGetTimestampPeriod);
  INGOT_WEBGPU_FUNCTION(wgpuQueueRelease);
  INGOT_WEBGPU_FUNCTION(wgpuQueueSubmit);
  INGOT_WEBGPU_FUNCTION(wgpuQueueWriteBuffer);
  INGOT_WEBGPU_FUNCTION(wgpuShaderModuleRelease);
#undef INGOT_WEBGPU_FUNCTION
};

}  // namespace ingot::webgpu
