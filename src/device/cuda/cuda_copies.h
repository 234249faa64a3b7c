// Copies between the host and a GPU, most of them through pinned memory.
#pragma once

#include <array>

#include "device/cpu/thread_pool.h"
#include "device/cuda/cuda_context.h"
#include "device/spares.h"
#include "device/transit.h"

namespace ingot::cuda {

/// Pinned memory, and the end of the latest copy to it or from it.
struct Landing {
  Landing(const Context& context, size_t size_bytes);

  Owned<void*> memory;
  std::span<std::byte> bytes;
  Owned<CUevent> arrival;
};

/// Each copy takes its turn among the kernels.
class Copies {
 public:
  explicit Copies(const Context& context) : context_(context) {}

  void write(CUdeviceptr address, std::span<const std::byte> bytes);
  Reading start_reading(CUdeviceptr address, size_t size_bytes);

 private:
  void write_staged(CUdeviceptr address, std::span<const std::byte> bytes);

  const Context& context_;
  Spares<Landing> landings_;
  std::array<std::unique_ptr<Landing>, 2> stagings_;  // One is filled while the other is sent.
  std::optional<ThreadPool> copiers_;
};

std::unique_ptr<Transit> make_pinned_transit(const Context& context, size_t size_bytes);
std::unique_ptr<Shelf> make_pinned_shelf(Context& context, size_t size_bytes);

}  // namespace ingot::cuda
