#include "device/webgpu/queue.h"

#include <algorithm>

#include "core/error.h"

namespace ingot::webgpu {
namespace {

constexpr size_t staging_bytes = size_t{4} << 20;
// WebGPU keeps a copy of what is written until the device has taken it. Waiting more often bounds
// that memory, and stalls more.
constexpr size_t max_unfinished_write_bytes = size_t{64} << 20;

#ifdef __EMSCRIPTEN__
constexpr bool reports_late = true;
#else
constexpr bool reports_late = false;
#endif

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

Queue::Queue(Context& context) : context_(context), staging_(make_landing(staging_bytes)) {}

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
    start_copy(buffer, offset_bytes + done, part.size(), *staging_);
    wait();
    finish_copy(offset_bytes + done, part, *staging_);
  }
}

Reading Queue::start_reading(WGPUBuffer buffer, size_t offset_bytes, size_t size_bytes) {
  const auto landing = landings_.lend(size_bytes, [&](size_t size) { return make_landing(size); });
  start_copy(buffer, offset_bytes, size_bytes, *landing);
  return [=, this, earlier_waits = wait_count_] {
    // A browser reports errors only when asked, and one wait serves all the copies before it.
    if (reports_late && wait_count_ == earlier_waits) wait();
    std::vector<std::byte> bytes(size_bytes);
    finish_copy(offset_bytes, bytes, *landing);
    return bytes;
  };
}

void Queue::wait() {
  // Writes start only with the next submission.
  if (unfinished_write_bytes_ > 0) submit_commands([](WGPUCommandEncoder) {});
  unfinished_write_bytes_ = 0;
  ++wait_count_;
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

std::unique_ptr<Queue::Landing> Queue::make_landing(size_t size_bytes) const {
  return std::make_unique<Landing>(Landing{context_.make_buffer(
      Words(3, size_bytes).size_bytes, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst)});
}

void Queue::start_copy(WGPUBuffer buffer, size_t offset_bytes, size_t size_bytes,
                       Landing& landing) {
  const Instance& gpu = context_.gpu;
  // Nobody may have asked for the copy before this one.
  if (landing.is_in_use) finish_copy(0, {}, landing);
  const Words words(offset_bytes, size_bytes);
  submit_commands([&](WGPUCommandEncoder encoder) {
    gpu.wgpuCommandEncoderCopyBufferToBuffer(encoder, buffer, words.start, landing.buffer.get(), 0,
                                             words.size_bytes);
  });
  unfinished_write_bytes_ = 0;
  const auto on_mapped = [](WGPUMapAsyncStatus status, WGPUStringView message, void* context,
                            void* done) {
    if (status != WGPUMapAsyncStatus_Success) {
      static_cast<Context*>(context)->note_failure("could not read: " + to_text(message));
    }
    *static_cast<bool*>(done) = true;
  };
  landing.is_mapped = false;
  landing.is_in_use = true;
  gpu.wgpuBufferMapAsync(
      landing.buffer.get(), WGPUMapMode_Read, 0, words.size_bytes,
      {nullptr, WGPUCallbackMode_AllowProcessEvents, on_mapped, &context_, &landing.is_mapped});
}

void Queue::finish_copy(size_t offset_bytes, std::span<std::byte> bytes, Landing& landing) {
  const Instance& gpu = context_.gpu;
  gpu.wait_until(landing.is_mapped);
  landing.is_in_use = false;
  context_.check();
  if (!bytes.empty()) {
    const Words words(offset_bytes, bytes.size());
    const void* mapped =
        gpu.wgpuBufferGetConstMappedRange(landing.buffer.get(), 0, words.size_bytes);
    std::copy_n(static_cast<const std::byte*>(mapped) + words.lead, bytes.size(), bytes.data());
  }
  gpu.wgpuBufferUnmap(landing.buffer.get());
}

}  // namespace ingot::webgpu
