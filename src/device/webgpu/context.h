#pragma once

#include <optional>
#include <vector>

#include "device/webgpu/api.h"
#include "ingot/device.h"

namespace ingot::webgpu {

class Instance : public Api {
 public:
  Instance();

  /// Discrete GPUs first, and software ones last.
  std::vector<Owned<WGPUAdapter>> adapters() const;
  /// Lets callbacks run until one of them has set `done`.
  void wait_until(const bool& done) const;

 private:
  Owned<WGPUInstance> handle_;
};

/// A device with the features that the kernels can use, and what was learned of it. It must not
/// move.
class Context {
  std::optional<std::string> failure_;  // Outlives the device, whose release may report its loss.

 public:
  Context(int index, const DeviceOptions& options);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  /// Null when the memory is lacking.
  Owned<WGPUBuffer> try_make_buffer(size_t size_bytes, WGPUBufferUsage usage) const;
  Owned<WGPUBuffer> make_buffer(size_t size_bytes, WGPUBufferUsage usage) const;

  /// WebGPU reports failures through callbacks. `check` throws the first that they noted.
  void note_failure(const std::string& message);
  void check() const;

  Instance gpu;
  DeviceInfo info;
  bool has_timestamps = false;
  Owned<WGPUDevice> device;
  Owned<WGPUQueue> queue;

 private:
  void open_device(WGPUAdapter adapter, const std::vector<WGPUFeatureName>& features,
                   const WGPULimits* limits);
};

}  // namespace ingot::webgpu
