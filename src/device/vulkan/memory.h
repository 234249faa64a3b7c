#pragma once

#include "core/backend.h"
#include "device/vulkan/context.h"

VK_DEFINE_HANDLE(VmaAllocator)

namespace ingot::vulkan {

struct VulkanBuffer final : Buffer {
  Owned<VkBuffer> handle;
  size_t size_bytes = 0;
  std::byte* mapped = nullptr;  ///< For a staging buffer.
};

class Memory {
 public:
  explicit Memory(const Context& context);

  /// In the device's own memory; null when that is full.
  std::unique_ptr<VulkanBuffer> allocate(size_t size_bytes) const;

  /// Mapped, coherent, and cached on the host where the device allows.
  std::unique_ptr<VulkanBuffer> allocate_staging(size_t size_bytes) const;

  size_t free_bytes() const;

 private:
  const Context& context_;
  Owned<VmaAllocator> allocator_;
};

}  // namespace ingot::vulkan
