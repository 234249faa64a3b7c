#include "device/webgpu/queue.h"

#include <algorithm>

#include "core/error.h"

namespace ingot::webgpu {
namespace {

constexpr size_t staging_bytes = size_t{4} << 20;
// WebGPU keeps a copy of what is written until the device has taken it. Waiting more often bounds
// that memory, and stalls more.
constexpr size_t max_unfinished_write_bytes = size_t{64} << 20;

/// The whole words that hold a stretch of bytes.
struct Words {
  Words(size_t offset_bytes, size_t count)
      : lead(offset_bytes % 4),
        start(offset_bytes - lead),
        size_bytes((lead + count + 3) / 4 * 4) {}

  size_t lead;
  size_t start;
  size_t size_bytes;
};

}  // namespace

Queue::Queue(Context& context)
    : context_(context),
      staging_(context.make_buffer(staging_bytes + 4,
                                   WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst)) {}

void Queue::submit(std::span<const Dispatch> dispatches, WGPUQuerySet timestamps,
                   WGPUBuffer ticks) {
  submit_commands([&](WGPUCommandEncoder encoder) {
    if (timestamps == nullptr) return encode_pass(encoder, dispatches, nullptr);
    for (uint32_t i = 0; i < dispatches.size(); ++i) {
      const WGPUComputePassTimestampWrites writes{timestamps, 2 * i, 2 * i + 1};
      encode_pass(encoder, dispatches.subspan(i, 1), &writes);
    }
    context_.gpu.wgpuCommandEncoderResolveQuerySet(encoder, timestamps, 0, 2 * dispatches.size(),
                                                   ticks, 0);
  });
}

void Queue::write(WGPUBuffer buffer, size_t offset_bytes, std::span<const std::byte> bytes) {
  for (size_t done = 0; done < bytes.size(); done += staging_bytes) {
    auto part = bytes.subspan(done, std::min(staging_bytes, bytes.size() - done));
    const Words words(offset_bytes + done, part.size());
    std::vector<std::byte> merged;
    if (words.size_bytes != part.size()) {
      merged.resize(words.size_bytes);
      read(buffer, words.start, merged);
      std::ranges::copy(part, merged.data() + words.lead);
      part = merged;
    }
    context_.gpu.wgpuQueueWriteBuffer(context_.queue.get(), buffer, words.start, part.data(),
                                      part.size());
    unfinished_write_bytes_ += part.size();
    if (unfinished_write_bytes_ > max_unfinished_write_bytes) wait();
  }
}

void Queue::read(WGPUBuffer buffer, size_t offset_bytes, std::span<std::byte> bytes) {
  for (size_t done = 0; done < bytes.size(); done += staging_bytes) {
    const auto part = bytes.subspan(done, std::min(staging_bytes, bytes.size() - done));
    const Words words(offset_bytes + done, part.size());
    submit_commands([&](WGPUCommandEncoder encoder) {
      context_.gpu.wgpuCommandEncoderCopyBufferToBuffer(encoder, buffer, words.start,
                                                        staging_.get(), 0, words.size_bytes);
    });
    std::copy_n(map_staging(words.size_bytes) + words.lead, part.size(), part.data());
    context_.gpu.wgpuBufferUnmap(staging_.get());
  }
}

void Queue::wait() {
  // Writes start only with the next submission.
  if (unfinished_write_bytes_ > 0) submit_commands([](WGPUCommandEncoder) {});
  unfinished_write_bytes_ = 0;
  context_.gpu.wgpuDevicePoll(context_.device.get(), true, nullptr);
  context_.check();
}

void Queue::submit_commands(const std::function<void(WGPUCommandEncoder)>& encode) {
  const Api& gpu = context_.gpu;
  const Owned<WGPUCommandEncoder> encoder{
      gpu.wgpuDeviceCreateCommandEncoder(context_.device.get(), nullptr),
      gpu.wgpuCommandEncoderRelease};
  encode(encoder.get());
  WGPUCommandBuffer commands = gpu.wgpuCommandEncoderFinish(encoder.get(), nullptr);
  const Owned<WGPUCommandBuffer> owned{commands, gpu.wgpuCommandBufferRelease};
  // wgpu-native ends the process if it is given commands that are invalid.
  context_.check();
  gpu.wgpuQueueSubmit(context_.queue.get(), 1, &commands);
}

void Queue::encode_pass(WGPUCommandEncoder encoder, std::span<const Dispatch> dispatches,
                        const WGPUComputePassTimestampWrites* timestamps) const {
  const Api& gpu = context_.gpu;
  const WGPUComputePassDescriptor descriptor{.timestampWrites = timestamps};
  const Owned<WGPUComputePassEncoder> pass{
      gpu.wgpuCommandEncoderBeginComputePass(encoder, &descriptor),
      gpu.wgpuComputePassEncoderRelease};
  for (const auto& [pipeline, bindings, grid] : dispatches) {
    gpu.wgpuComputePassEncoderSetPipeline(pass.get(), pipeline);
    gpu.wgpuComputePassEncoderSetBindGroup(pass.get(), 0, bindings.get(), 0, nullptr);
    gpu.wgpuComputePassEncoderDispatchWorkgroups(pass.get(), grid.x, grid.y, 1);
  }
  gpu.wgpuComputePassEncoderEnd(pass.get());
}

const std::byte* Queue::map_staging(size_t size_bytes) {
  const auto on_mapped = [](WGPUMapAsyncStatus status, WGPUStringView message, void* context,
                            void* done) {
    if (status != WGPUMapAsyncStatus_Success) {
      static_cast<Context*>(context)->note_failure("could not read: " + to_text(message));
    }
    *static_cast<bool*>(done) = true;
  };
  const Instance& gpu = context_.gpu;
  bool done = false;
  gpu.wgpuBufferMapAsync(
      staging_.get(), WGPUMapMode_Read, 0, size_bytes,
      {nullptr, WGPUCallbackMode_AllowProcessEvents, on_mapped, &context_, &done});
  gpu.wgpuDevicePoll(context_.device.get(), true, nullptr);
  gpu.wait_until(done);
  unfinished_write_bytes_ = 0;
  context_.check();
  return static_cast<const std::byte*>(
      gpu.wgpuBufferGetConstMappedRange(staging_.get(), 0, size_bytes));
}

}  // namespace ingot::webgpu
