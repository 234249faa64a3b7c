#pragma once

#include <cstdint>

#include "device/vulkan/context.h"

namespace ingot::vulkan {

/// The device's one queue, and the command buffers that go to it.
class Queue {
 public:
  explicit Queue(const Context& context);

  Owned<VkCommandBuffer> make_commands() const;

  /// Starts recording, with a barrier against everything that was submitted earlier.
  void begin(VkCommandBuffer commands, VkCommandBufferUsageFlags usage) const;
  /// Orders kernels among themselves, or copies and the host too.
  enum class Scope : uint8_t { kernels, everything };
  void barrier(VkCommandBuffer commands, Scope scope) const;
  void end(VkCommandBuffer commands) const;

  /// Returns the ticket to wait for.
  uint64_t submit(VkCommandBuffer commands);
  void wait(uint64_t ticket) const;
  void wait_idle() const { wait(last_ticket_); }

 private:
  const Context& context_;
  VkQueue queue_ = nullptr;
  Owned<VkCommandPool> pool_;
  Owned<VkSemaphore> timeline_;
  uint64_t last_ticket_ = 0;
};

}  // namespace ingot::vulkan
