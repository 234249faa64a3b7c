#include "device/vulkan/memory.h"

#define VMA_IMPLEMENTATION
#define VMA_STATIC_VULKAN_FUNCTIONS 0
#define VMA_VULKAN_VERSION 1003000
#include <vma/vk_mem_alloc.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "os/host.h"

namespace ingot::vulkan {
namespace {

std::unique_ptr<VulkanBuffer> create_buffer(VmaAllocator allocator, size_t size_bytes,
                                            const VmaAllocationCreateInfo& placement) {
  const VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                .size = size_bytes,
                                .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                         VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                         VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  VkBuffer handle = nullptr;
  VmaAllocation allocation = nullptr;
  VmaAllocationInfo placed{};
  const VkResult result =
      vmaCreateBuffer(allocator, &info, &placement, &handle, &allocation, &placed);
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY) {
    return nullptr;
  }
  check(result, "allocate a buffer");
  auto buffer = std::make_unique<VulkanBuffer>();
  buffer->handle = {handle,
                    [=](VkBuffer owned) { vmaDestroyBuffer(allocator, owned, allocation); }};
  buffer->size_bytes = size_bytes;
  buffer->mapped = static_cast<std::byte*>(placed.pMappedData);
  return buffer;
}

}  // namespace

Memory::Memory(const Context& context) : context_(context) {
  const VmaVulkanFunctions functions{.vkGetInstanceProcAddr = context.vk.get_function,
                                     .vkGetDeviceProcAddr = context.vk.vkGetDeviceProcAddr};
  VmaAllocatorCreateInfo info{.physicalDevice = context.physical,
                              .device = context.device.get(),
                              .pVulkanFunctions = &functions,
                              .instance = context.vk.handle.get(),
                              .vulkanApiVersion = VK_API_VERSION_1_3};
  if (context.has_memory_budget) info.flags = VMA_ALLOCATOR_CREATE_EXT_MEMORY_BUDGET_BIT;
  VmaAllocator allocator = nullptr;
  check(vmaCreateAllocator(&info, &allocator), "create an allocator");
  allocator_ = {allocator, vmaDestroyAllocator};
}

std::unique_ptr<VulkanBuffer> Memory::allocate(size_t size_bytes) const {
  if (size_bytes > context_.info.max_buffer_bytes) return nullptr;
  // On a card, spilling to the host's memory would succeed, and then run many times slower.
  const VkMemoryPropertyFlags required =
      context_.shares_host_memory ? 0 : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  return create_buffer(allocator_.get(), size_bytes,
                       {.flags = VMA_ALLOCATION_CREATE_WITHIN_BUDGET_BIT,
                        .usage = VMA_MEMORY_USAGE_AUTO_PREFER_DEVICE,
                        .requiredFlags = required});
}

std::unique_ptr<VulkanBuffer> Memory::allocate_staging(size_t size_bytes) const {
  auto buffer = create_buffer(
      allocator_.get(), size_bytes,
      {.flags = VMA_ALLOCATION_CREATE_HOST_ACCESS_RANDOM_BIT | VMA_ALLOCATION_CREATE_MAPPED_BIT,
       .usage = VMA_MEMORY_USAGE_AUTO_PREFER_HOST,
       .requiredFlags = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT});
  if (!buffer) check(VK_ERROR_OUT_OF_HOST_MEMORY, "allocate a staging buffer");
  return buffer;
}

size_t Memory::free_bytes() const {
  const VkPhysicalDeviceMemoryProperties* memory = nullptr;
  vmaGetMemoryProperties(allocator_.get(), &memory);
  std::array<VmaBudget, VK_MAX_MEMORY_HEAPS> budgets{};
  vmaGetHeapBudgets(allocator_.get(), budgets.data());
  size_t free = 0;
  for (uint32_t i = 0; i < memory->memoryHeapCount; ++i) {
    const auto& [statistics, usage, budget] = budgets[i];
    const size_t spare_in_blocks = statistics.blockBytes - statistics.allocationBytes;
    const size_t own = budget - std::min(budget, usage) + spare_in_blocks;
    if (context_.shares_host_memory) {
      free += own;
    } else if (memory->memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) {
      free = std::max(free, own);
    }
  }
  return context_.info.is_software ? std::min(free, os::available_bytes()) : free;
}

}  // namespace ingot::vulkan
