#pragma once

#include <span>

#include "device/webgpu/pipelines.h"

namespace ingot::webgpu {

/// Submits work and moves bytes, in the order of the calls.
class Queue {
 public:
  explicit Queue(Context& context);

  /// One submission. With `timestamps`, dispatch i writes its start and end to 2i and 2i + 1, and
  /// they are resolved into `ticks`.
  void submit(std::span<const Dispatch> dispatches, WGPUQuerySet timestamps = nullptr,
              WGPUBuffer ticks = nullptr);

  /// Neither needs the multiples of 4 bytes that WebGPU's own copies do.
  void write(WGPUBuffer buffer, size_t offset_bytes, std::span<const std::byte> bytes);
  void read(WGPUBuffer buffer, size_t offset_bytes, std::span<std::byte> bytes);

  void wait();

 private:
  void submit_commands(const std::function<void(WGPUCommandEncoder)>& encode);
  void encode_pass(WGPUCommandEncoder encoder, std::span<const Dispatch> dispatches,
                   const WGPUComputePassTimestampWrites* timestamps) const;
  const std::byte* map_staging(size_t size_bytes);

  Context& context_;
  Owned<WGPUBuffer> staging_;  // Kept, as making one takes over a millisecond.
  size_t unfinished_write_bytes_ = 0;
};

}  // namespace ingot::webgpu
