#pragma once

#include "device/vulkan/instance.h"
#include "ingot/device.h"

namespace ingot::vulkan {

/// A logical device with every feature on that the kernels can use, and what was learned of it.
struct Context {
  explicit Context(int index);

  /// Calls a `vkCreate...` function, and owns the result through the matching `vkDestroy...`.
  template <typename Info, typename Handle>
  Owned<Handle> make(VkResult (*create)(VkDevice, const Info*, const VkAllocationCallbacks*,
                                        Handle*),
                     void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*),
                     const std::type_identity_t<Info>& create_info) const {
    Handle handle = nullptr;
    check(create(device.get(), &create_info, nullptr, &handle), "create an object");
    return {handle,
            [destroy, owner = device.get()](Handle owned) { destroy(owner, owned, nullptr); }};
  }

  Instance vk;
  VkPhysicalDevice physical = nullptr;
  VkPhysicalDeviceProperties properties{};
  DeviceInfo info;
  /// The largest group that can ask for `info.subgroup_size`; 0 where none can.
  uint64_t most_pinned_threads = 0;
  /// Unless 0, the compiler has sizes up to this to choose from, and only kernels on cooperative
  /// matrices need one of them. On Intel's GPUs, narrow subgroups leave a thread more registers.
  uint32_t widest_free_subgroup = 0;
  bool shares_host_memory = false;
  bool has_memory_budget = false;
  uint32_t queue_family = 0;
  Owned<VkDevice> device;
};

}  // namespace ingot::vulkan
