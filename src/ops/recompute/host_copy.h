#pragma once

#include <memory>

#include "core/backend.h"
#include "core/view.h"

namespace ingot {

/// Room for a tensor in the host's memory. It is taken on first use, so a step that does not fit
/// the device takes none. The views are contiguous, and all of one size.
class HostCopy : public std::enable_shared_from_this<HostCopy> {
 public:
  explicit HostCopy(bool starts_as_zeros = false) : starts_as_zeros_(starts_as_zeros) {}

  /// The device may go on with other work until `finish`. Its memory has to stay that long.
  void start_saving(const View& source);
  void start_restoring(const View& destination);
  void finish(const View& view);

  /// Waits for the device. `outline` needs no memory.
  std::span<std::byte> bytes(const View& outline);

 private:
  Shelf& shelf(Backend& backend, size_t size_bytes);
  void queue(const char* name, const View& view, bool writes, void (*step)(Shelf&, const Binding&));

  bool starts_as_zeros_;
  std::unique_ptr<Shelf> shelf_;
};

}  // namespace ingot
