#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <functional>
#include <memory>
#include <vector>

#include "core/owned.h"
#include "core/shared_library.h"

namespace ingot::vulkan {

/// Throws unless `result` is success. `action` completes "Vulkan could not ...".
void check(VkResult result, const char* action);

/// The loader, an instance, and the functions that Ingot calls through them.
class Instance {
  SharedLibrary loader_{os::Library::vulkan};

 public:
  const PFN_vkGetInstanceProcAddr get_function =
      loader_.find<std::remove_pointer_t<PFN_vkGetInstanceProcAddr>>("vkGetInstanceProcAddr");
  const Owned<VkInstance> handle = create();

  /// Discrete GPUs first, and software drivers last.
  std::vector<VkPhysicalDevice> physical_devices() const;

#define INGOT_VULKAN_FUNCTION(name) \
  const PFN_##name name = reinterpret_cast<PFN_##name>(get_function(handle.get(), #name))
  INGOT_VULKAN_FUNCTION(vkAllocateCommandBuffers);
  INGOT_VULKAN_FUNCTION(vkBeginCommandBuffer);
  INGOT_VULKAN_FUNCTION(vkCmdBindPipeline);
  INGOT_VULKAN_FUNCTION(vkCmdCopyBuffer);
  INGOT_VULKAN_FUNCTION(vkCmdDispatch);
  INGOT_VULKAN_FUNCTION(vkCmdPipelineBarrier);
  INGOT_VULKAN_FUNCTION(vkCmdPushConstants);
  INGOT_VULKAN_FUNCTION(vkCmdPushDescriptorSetKHR);
  INGOT_VULKAN_FUNCTION(vkCmdResetQueryPool);
  INGOT_VULKAN_FUNCTION(vkCmdWriteTimestamp);
  INGOT_VULKAN_FUNCTION(vkCreateCommandPool);
  INGOT_VULKAN_FUNCTION(vkCreateComputePipelines);
  INGOT_VULKAN_FUNCTION(vkCreateDescriptorSetLayout);
  INGOT_VULKAN_FUNCTION(vkCreateDevice);
  INGOT_VULKAN_FUNCTION(vkCreatePipelineCache);
  INGOT_VULKAN_FUNCTION(vkCreatePipelineLayout);
  INGOT_VULKAN_FUNCTION(vkCreateQueryPool);
  INGOT_VULKAN_FUNCTION(vkCreateSemaphore);
  INGOT_VULKAN_FUNCTION(vkCreateShaderModule);
  INGOT_VULKAN_FUNCTION(vkDestroyCommandPool);
  INGOT_VULKAN_FUNCTION(vkDestroyDescriptorSetLayout);
  INGOT_VULKAN_FUNCTION(vkDestroyDevice);
  INGOT_VULKAN_FUNCTION(vkDestroyPipeline);
  INGOT_VULKAN_FUNCTION(vkDestroyPipelineCache);
  INGOT_VULKAN_FUNCTION(vkDestroyPipelineLayout);
  INGOT_VULKAN_FUNCTION(vkDestroyQueryPool);
  INGOT_VULKAN_FUNCTION(vkDestroySemaphore);
  INGOT_VULKAN_FUNCTION(vkDestroyShaderModule);
  INGOT_VULKAN_FUNCTION(vkEndCommandBuffer);
  INGOT_VULKAN_FUNCTION(vkEnumerateDeviceExtensionProperties);
  INGOT_VULKAN_FUNCTION(vkEnumeratePhysicalDevices);
  INGOT_VULKAN_FUNCTION(vkFreeCommandBuffers);
  INGOT_VULKAN_FUNCTION(vkGetDeviceProcAddr);
  INGOT_VULKAN_FUNCTION(vkGetDeviceQueue);
  INGOT_VULKAN_FUNCTION(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR);
  INGOT_VULKAN_FUNCTION(vkGetPhysicalDeviceFeatures2);
  INGOT_VULKAN_FUNCTION(vkGetPhysicalDeviceMemoryProperties);
  INGOT_VULKAN_FUNCTION(vkGetPhysicalDeviceProperties);
  INGOT_VULKAN_FUNCTION(vkGetPhysicalDeviceProperties2);
  INGOT_VULKAN_FUNCTION(vkGetPhysicalDeviceQueueFamilyProperties);
  INGOT_VULKAN_FUNCTION(vkGetPipelineCacheData);
  INGOT_VULKAN_FUNCTION(vkGetQueryPoolResults);
  INGOT_VULKAN_FUNCTION(vkQueueSubmit);
  INGOT_VULKAN_FUNCTION(vkWaitSemaphores);
#undef INGOT_VULKAN_FUNCTION

 private:
  Owned<VkInstance> create() const;
};

/// Calls one of Vulkan's functions that give a count and then an array. `blank` fills the array.
template <typename Item, typename List>
std::vector<Item> enumerate(List list, const Item& blank = {}) {
  uint32_t count = 0;
  list(&count, nullptr);
  std::vector<Item> items(count, blank);
  list(&count, items.data());
  items.resize(count);
  return items;
}

}  // namespace ingot::vulkan
