#pragma once

#include <memory>
#include <span>

#include "core/backend.h"

namespace ingot {

/// Memory of the host for long copies to and from a device. It may not outlive its device.
class Transit {
 public:
  /// Where the device cannot copy by itself, the copies are over when they have been started.
  static std::unique_ptr<Transit> make(Backend& backend, size_t size_bytes);

  virtual ~Transit() = default;

  virtual std::span<std::byte> bytes() = 0;

  /// From its first bytes, in turn with the device's other work.
  virtual void start_upload(const Binding& destination) = 0;
  /// To its first bytes, after the work that is queued. Later work does not wait, and must leave
  /// the source alone.
  virtual void start_download(const Binding& source) = 0;
  /// For the latest copy. Any thread may call this.
  virtual void wait() = 0;
};

/// A backend that is also this can copy by itself, from memory that it has pinned.
class Pinning {
 public:
  virtual ~Pinning() = default;
  virtual std::unique_ptr<Transit> pin(size_t size_bytes) = 0;
};

}  // namespace ingot
