// Makes buffers, and moves bytes to and from them. Flags have the same values in both languages.

#include "webgpu/objects.h"

using namespace ingot::web;
using ingot::webgpu::to_view;

WGPUBuffer wgpuDeviceCreateBuffer(WGPUDevice device, const WGPUBufferDescriptor* descriptor) {
  const Value options = object({{"size", descriptor->size}, {"usage", descriptor->usage}});
  return new WGPUBufferImpl{{{device->js.call<Value>("createBuffer", options)}, device->events}};
}

void wgpuQueueWriteBuffer(WGPUQueue queue, WGPUBuffer buffer, uint64_t offset_bytes,
                          const void* data, size_t size_bytes) {
  queue->js.call<void>("writeBuffer", buffer->js, static_cast<double>(offset_bytes),
                       view_of(static_cast<const uint8_t*>(data), size_bytes));
}

WGPUFuture wgpuBufferMapAsync(WGPUBuffer buffer, WGPUMapMode mode, size_t offset_bytes,
                              size_t size_bytes, WGPUBufferMapCallbackInfo then) {
  const Value mapping =
      buffer->js.call<Value>("mapAsync", static_cast<double>(mode), offset_bytes, size_bytes);
  return buffer->events->add(mapping, [then](const Outcome& mapped) {
    then.callback(mapped.fulfilled ? WGPUMapAsyncStatus_Success : WGPUMapAsyncStatus_Error,
                  to_view(mapped.error), then.userdata1, then.userdata2);
  });
}

const void* wgpuBufferGetConstMappedRange(WGPUBuffer buffer, size_t offset_bytes,
                                          size_t size_bytes) {
  const Value range = buffer->js.call<Value>("getMappedRange", offset_bytes, size_bytes);
  buffer->mapped.resize(size_bytes);
  view_of(buffer->mapped.data(), size_bytes)
      .call<void>("set", Value::global("Uint8Array").new_(range));
  return buffer->mapped.data();
}

void wgpuBufferUnmap(WGPUBuffer buffer) { buffer->js.call<void>("unmap"); }
void wgpuBufferDestroy(WGPUBuffer buffer) { buffer->js.call<void>("destroy"); }
void wgpuBufferRelease(WGPUBuffer buffer) { delete buffer; }
