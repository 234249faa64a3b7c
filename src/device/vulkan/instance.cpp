#include "device/vulkan/instance.h"

#include <algorithm>

#include "core/error.h"

namespace ingot::vulkan {
void check(VkResult result, const char* action) {
  switch (result) {
    case VK_SUCCESS: return;
    case VK_ERROR_DEVICE_LOST:
      fail("Vulkan could not {}: the device was lost (its driver reset it, or it was removed)",
           action);
    case VK_ERROR_INCOMPATIBLE_DRIVER: fail("Vulkan could not {}: no driver is installed", action);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: fail("Vulkan could not {}: out of device memory", action);
    case VK_ERROR_OUT_OF_HOST_MEMORY: fail("Vulkan could not {}: out of host memory", action);
    default: fail("Vulkan could not {}: error {}", action, static_cast<int>(result));
  }
}

Owned<VkInstance> Instance::create() const {
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pEngineName = "Ingot",
                                      .apiVersion = VK_API_VERSION_1_3};
  // Without this, the loader hides drivers that are layers over another API, as MoltenVK is.
  const char* portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
  const auto list_extensions = reinterpret_cast<PFN_vkEnumerateInstanceExtensionProperties>(
      get_function(nullptr, "vkEnumerateInstanceExtensionProperties"));
  const auto offered = enumerate<VkExtensionProperties>(
      [&](uint32_t* count, auto items) { list_extensions(nullptr, count, items); });
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  if (std::ranges::any_of(offered, [&](const auto& it) {
        return std::string_view(it.extensionName) == portability;
      })) {
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    info.enabledExtensionCount = 1;
    info.ppEnabledExtensionNames = &portability;
  }
  const auto create_instance =
      reinterpret_cast<PFN_vkCreateInstance>(get_function(nullptr, "vkCreateInstance"));
  VkInstance instance = nullptr;
  check(create_instance(&info, nullptr, &instance), "start");
  const auto destroy =
      reinterpret_cast<PFN_vkDestroyInstance>(get_function(instance, "vkDestroyInstance"));
  return {instance, [destroy](VkInstance owned) { destroy(owned, nullptr); }};
}

std::vector<VkPhysicalDevice> Instance::physical_devices() const {
  auto devices = enumerate<VkPhysicalDevice>([&](uint32_t* count, VkPhysicalDevice* items) {
    check(vkEnumeratePhysicalDevices(handle.get(), count, items), "list its devices");
  });
  if (devices.empty()) fail("no driver offers a device");
  std::ranges::stable_sort(devices, {}, [&](VkPhysicalDevice device) {
    VkPhysicalDeviceProperties properties;
    vkGetPhysicalDeviceProperties(device, &properties);
    if (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return 0;
    return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU ? 2 : 1;
  });
  return devices;
}

}  // namespace ingot::vulkan
