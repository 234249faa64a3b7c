#pragma once

#include <span>

#include "core/backend.h"
#include "device/spares.h"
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

  Reading start_reading(WGPUBuffer buffer, size_t offset_bytes, size_t size_bytes);

  void wait();

 private:
  /// Where a copy to the host arrives.
  struct Landing {
    Owned<WGPUBuffer> buffer;
    bool is_mapped = false;
    bool is_in_use = false;
  };

  std::unique_ptr<Landing> make_landing(size_t size_bytes) const;
  void start_copy(WGPUBuffer buffer, size_t offset_bytes, size_t size_bytes, Landing& landing);
  void finish_copy(size_t offset_bytes, std::span<std::byte> bytes, Landing& landing);
  void submit_commands(const std::function<void(WGPUCommandEncoder)>& encode);
  void encode_pass(WGPUCommandEncoder encoder, std::span<const Dispatch> dispatches,
                   const WGPUComputePassTimestampWrites* timestamps) const;

  Context& context_;
  // Kept, as making one takes over a millisecond.
  std::unique_ptr<Landing> staging_;
  Spares<Landing> landings_;
  size_t unfinished_write_bytes_ = 0;
  uint64_t wait_count_ = 0;
};

}  // namespace ingot::webgpu
