// Encodes work, times it and submits it.

#include "webgpu/objects.h"

using namespace ingot::web;

WGPUCommandEncoder wgpuDeviceCreateCommandEncoder(WGPUDevice device,
                                                  const WGPUCommandEncoderDescriptor* /*unused*/) {
  return new WGPUCommandEncoderImpl{{device->js.call<Value>("createCommandEncoder")}};
}

void wgpuCommandEncoderCopyBufferToBuffer(WGPUCommandEncoder encoder, WGPUBuffer source,
                                          uint64_t source_offset, WGPUBuffer destination,
                                          uint64_t destination_offset, uint64_t size_bytes) {
  encoder->js.call<void>("copyBufferToBuffer", source->js, static_cast<double>(source_offset),
                         destination->js, static_cast<double>(destination_offset),
                         static_cast<double>(size_bytes));
}

WGPUComputePassEncoder wgpuCommandEncoderBeginComputePass(
    WGPUCommandEncoder encoder, const WGPUComputePassDescriptor* descriptor) {
  Value options = Value::object();
  if (const auto* writes = descriptor->timestampWrites) {
    options.set("timestampWrites",
                object({{"querySet", writes->querySet->js},
                        {"beginningOfPassWriteIndex", writes->beginningOfPassWriteIndex},
                        {"endOfPassWriteIndex", writes->endOfPassWriteIndex}}));
  }
  return new WGPUComputePassEncoderImpl{{encoder->js.call<Value>("beginComputePass", options)}};
}

void wgpuComputePassEncoderSetPipeline(WGPUComputePassEncoder pass, WGPUComputePipeline pipeline) {
  pass->js.call<void>("setPipeline", pipeline->js);
}

void wgpuComputePassEncoderSetBindGroup(WGPUComputePassEncoder pass, uint32_t index,
                                        WGPUBindGroup group, size_t offset_count,
                                        const uint32_t* offsets) {
  if (offset_count == 0) return pass->js.call<void>("setBindGroup", index, group->js);
  pass->js.call<void>("setBindGroup", index, group->js, view_of(offsets, offset_count));
}

void wgpuComputePassEncoderDispatchWorkgroups(WGPUComputePassEncoder pass, uint32_t x, uint32_t y,
                                              uint32_t z) {
  pass->js.call<void>("dispatchWorkgroups", x, y, z);
}

void wgpuComputePassEncoderEnd(WGPUComputePassEncoder pass) { pass->js.call<void>("end"); }

WGPUCommandBuffer wgpuCommandEncoderFinish(WGPUCommandEncoder encoder,
                                           const WGPUCommandBufferDescriptor* /*unused*/) {
  return new WGPUCommandBufferImpl{{encoder->js.call<Value>("finish")}};
}

WGPUQueue wgpuDeviceGetQueue(WGPUDevice device) { return new WGPUQueueImpl{{device->js["queue"]}}; }

void wgpuQueueSubmit(WGPUQueue queue, size_t count, const WGPUCommandBuffer* commands) {
  queue->js.call<void>("submit",
                       array(std::span(commands, count), [](auto* each) { return each->js; }));
}

WGPUQuerySet wgpuDeviceCreateQuerySet(WGPUDevice device, const WGPUQuerySetDescriptor* descriptor) {
  const char* type = descriptor->type == WGPUQueryType_Timestamp ? "timestamp" : "occlusion";
  const Value options = object({{"type", type}, {"count", descriptor->count}});
  return new WGPUQuerySetImpl{{device->js.call<Value>("createQuerySet", options)}};
}

void wgpuCommandEncoderResolveQuerySet(WGPUCommandEncoder encoder, WGPUQuerySet queries,
                                       uint32_t first, uint32_t count, WGPUBuffer destination,
                                       uint64_t offset_bytes) {
  encoder->js.call<void>("resolveQuerySet", queries->js, first, count, destination->js,
                         static_cast<double>(offset_bytes));
}

// A browser's timestamps are in nanoseconds.
float wgpuQueueGetTimestampPeriod(WGPUQueue /*queue*/) { return 1; }

void wgpuCommandEncoderRelease(WGPUCommandEncoder encoder) { delete encoder; }
void wgpuComputePassEncoderRelease(WGPUComputePassEncoder pass) { delete pass; }
void wgpuCommandBufferRelease(WGPUCommandBuffer commands) { delete commands; }
void wgpuQueueRelease(WGPUQueue queue) { delete queue; }
void wgpuQuerySetRelease(WGPUQuerySet queries) { delete queries; }
