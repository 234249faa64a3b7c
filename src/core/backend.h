#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/launch.h"
#include "ingot/device.h"
#include "ingot/error.h"

namespace ingot {

/// A backend's memory. Its owner waits for the device before destroying it.
class Buffer {
 public:
  virtual ~Buffer() = default;

  /// Null on a device whose kernels take no pointers.
  virtual void* address() { return nullptr; }
};

/// Launches in the form that a backend replays fastest. Its owner waits for the device before
/// destroying it.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void replay() = 0;
};

/// A copy to the host that may still be under way. Calling it, once, waits for the copy and for no
/// work that was queued after it. It may not outlive its device.
using Reading = std::function<std::vector<std::byte>()>;

/// Memory of the host that holds a tensor for a while. Copies to it and from it follow the work
/// that is queued. Within a recording, later work waits for them only from `finish` on.
class Shelf {
 public:
  virtual ~Shelf() = default;
  virtual void start_saving(const Binding& source) = 0;
  virtual void start_restoring(const Binding& destination) = 0;
  virtual void finish() = 0;
  /// For a device that is idle.
  virtual std::span<std::byte> bytes() = 0;
};

/// All that a kind of device implements. It knows nothing of ops. Work runs in the order queued.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const DeviceInfo& info() const = 0;
  /// Nothing where the device does not say.
  virtual std::optional<size_t> free_bytes() = 0;

  /// Null when the memory is lacking.
  virtual std::unique_ptr<Buffer> allocate(size_t size_bytes) = 0;
  /// A buffer that stands for the caller's own memory.
  virtual std::unique_ptr<Buffer> borrow(void* /*address*/) {
    throw Error(info().name + " cannot use a caller's memory; only the CPU and CUDA can");
  }

  /// Queues later work on the caller's stream, or with nothing on its own. Returns the one before.
  virtual std::optional<void*> swap_stream(std::optional<void*> /*stream*/) {
    throw Error(info().name + " has no CUDA streams");
  }

  /// `bytes` may be reused as soon as this returns.
  virtual void write(Buffer& buffer, size_t offset_bytes, std::span<const std::byte> bytes) = 0;
  virtual void read(Buffer& buffer, size_t offset_bytes, std::span<std::byte> bytes) = 0;
  /// By default this waits, as `read` does.
  virtual Reading start_reading(Buffer& buffer, size_t offset_bytes, size_t size_bytes);

  /// By default it uses `read` and `write`, which no recording can hold.
  virtual std::unique_ptr<Shelf> make_shelf(size_t size_bytes);
  virtual bool records_shelves() const { return false; }

  virtual void launch(const Launch& launch) = 0;
  /// `launches` outlive the recording.
  virtual std::unique_ptr<Recording> record(std::span<const Launch> launches) = 0;
  /// Runs the launches one at a time, and returns the seconds that each took on the device.
  virtual std::vector<double> time(std::span<const Launch> launches) = 0;

  virtual void synchronize() = 0;

  /// For destructors: a device that has failed runs nothing more, which serves as well.
  bool try_synchronize() noexcept {
    try {
      synchronize();
      return true;
    } catch (const Error&) {
      return false;
    }
  }
};

}  // namespace ingot
