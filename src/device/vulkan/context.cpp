#include "device/vulkan/context.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "core/error.h"

namespace ingot::vulkan {
namespace {

// Only vendors' extensions tell. It decides how far small products are split, so a wrong guess
// costs a little speed.
constexpr int assumed_compute_units = 64;

// The width that the cooperative-matrix kernels are built for; AMD and Intel let us choose.
constexpr uint32_t preferred_subgroup_size = 32;

template <typename Head, typename Link>
void chain(Head& head, Link& link) {
  link.pNext = head.pNext;
  head.pNext = &link;
}

/// The extensions that a device offers, and those of them that are wanted.
class Extensions {
 public:
  Extensions(const Instance& vk, VkPhysicalDevice physical)
      : offered_(enumerate<VkExtensionProperties>([&](uint32_t* count, auto items) {
          vk.vkEnumerateDeviceExtensionProperties(physical, nullptr, count, items);
        })) {}

  bool offers(std::string_view name) const {
    return std::ranges::any_of(offered_, [&](const auto& it) { return name == it.extensionName; });
  }

  bool enable(const char* name) {
    if (!offers(name)) return false;
    enabled_.push_back(name);
    return true;
  }

  const std::vector<const char*>& enabled() const { return enabled_; }

 private:
  std::vector<VkExtensionProperties> offered_;
  std::vector<const char*> enabled_;
};

/// The feature structures, chained as far as the extensions allow. It must not move.
struct Features {
  Features(bool has_matrices, bool has_bfloat16) {
    chain(all, vulkan11);
    chain(all, vulkan12);
    chain(all, vulkan13);
    if (has_matrices) chain(all, matrices);
    if (has_bfloat16) chain(all, bfloat16);
  }
  Features(const Features&) = delete;

  /// Only these: others, such as robust buffer access, would slow every kernel.
  void keep_useful(const Features& offered) {
    all.features.shaderInt16 = offered.all.features.shaderInt16;
    vulkan13.shaderIntegerDotProduct = offered.vulkan13.shaderIntegerDotProduct;
    vulkan11.storageBuffer16BitAccess = offered.vulkan11.storageBuffer16BitAccess;
    vulkan11.uniformAndStorageBuffer16BitAccess =
        offered.vulkan11.uniformAndStorageBuffer16BitAccess;
    vulkan12.shaderFloat16 = offered.vulkan12.shaderFloat16;
    vulkan12.timelineSemaphore = VK_TRUE;
    vulkan12.vulkanMemoryModel = VK_TRUE;
    vulkan12.vulkanMemoryModelDeviceScope = VK_TRUE;
    vulkan13.computeFullSubgroups = VK_TRUE;
    vulkan13.maintenance4 = VK_TRUE;
    vulkan13.subgroupSizeControl = VK_TRUE;
    matrices.cooperativeMatrix = offered.matrices.cooperativeMatrix;
    bfloat16.shaderBFloat16Type = offered.bfloat16.shaderBFloat16Type;
    bfloat16.shaderBFloat16CooperativeMatrix = offered.bfloat16.shaderBFloat16CooperativeMatrix;
  }

  VkPhysicalDeviceFeatures2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features vulkan11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features vulkan12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan13Features vulkan13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
  VkPhysicalDeviceShaderBfloat16FeaturesKHR bfloat16{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR};
};

/// The largest cubic product of `type` that accumulates in f32, or 0.
int matrix_tile(const Context& context, VkComponentTypeKHR type) {
  const auto shapes = enumerate<VkCooperativeMatrixPropertiesKHR>(
      [&](uint32_t* count, auto items) {
        context.vk.vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR(context.physical, count,
                                                                     items);
      },
      {VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR});
  uint32_t tile = 0;
  for (const auto& shape : shapes) {
    if (shape.scope == VK_SCOPE_SUBGROUP_KHR && shape.AType == type && shape.BType == type &&
        shape.CType == VK_COMPONENT_TYPE_FLOAT32_KHR && shape.ResultType == shape.CType &&
        shape.MSize == shape.NSize && shape.MSize == shape.KSize && shape.MSize <= 16) {
      tile = std::max(tile, shape.MSize);
    }
  }
  return static_cast<int>(tile);
}

size_t device_memory_bytes(const Context& context) {
  VkPhysicalDeviceMemoryProperties memory;
  context.vk.vkGetPhysicalDeviceMemoryProperties(context.physical, &memory);
  size_t largest = 0;
  for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
    if (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) largest = std::max(largest, heap.size);
  }
  return largest;
}

void read_limits(Context& context, const Extensions& extensions) {
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceVulkan11Properties vulkan11{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  VkPhysicalDeviceVulkan13Properties vulkan13{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV multiprocessors{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV,
      .shaderSMCount = assumed_compute_units};
  chain(all, vulkan11);
  chain(all, vulkan13);
  if (extensions.offers(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) chain(all, multiprocessors);
  context.vk.vkGetPhysicalDeviceProperties2(context.physical, &all);
  if ((vulkan11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) == 0) {
    fail("{} lacks subgroup shuffles", context.info.hardware);
  }

  context.info.max_buffer_bytes =
      std::min(vulkan11.maxMemoryAllocationSize, vulkan13.maxBufferSize);
  context.pins_subgroup_size =
      (vulkan13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
  DeviceInfo& info = context.info;
  info.memory_bytes = device_memory_bytes(context);
  info.max_binding_bytes = all.properties.limits.maxStorageBufferRange;
  info.shared_memory_bytes = all.properties.limits.maxComputeSharedMemorySize;
  info.has_vector_access = true;
  info.compute_units = static_cast<int>(multiprocessors.shaderSMCount);
  info.subgroup_size = static_cast<int>(
      context.pins_subgroup_size
          ? std::clamp(preferred_subgroup_size, vulkan13.minSubgroupSize, vulkan13.maxSubgroupSize)
          : vulkan11.subgroupSize);
}

void read_features(Context& context, const Features& features) {
  DeviceInfo& info = context.info;
  info.stores_bf16 =
      features.all.features.shaderInt16 && features.vulkan11.uniformAndStorageBuffer16BitAccess;
  info.stores_f16 = info.stores_bf16 && features.vulkan12.shaderFloat16;
  if (!info.stores_f16 || !features.matrices.cooperativeMatrix) return;
  info.f16_matrix_tile = matrix_tile(context, VK_COMPONENT_TYPE_FLOAT16_KHR);
  if (features.bfloat16.shaderBFloat16CooperativeMatrix) {
    info.bf16_matrix_tile = matrix_tile(context, VK_COMPONENT_TYPE_BFLOAT16_KHR);
  }
}

uint32_t find_queue_family(const Context& context) {
  const auto families = enumerate<VkQueueFamilyProperties>([&](uint32_t* count, auto items) {
    context.vk.vkGetPhysicalDeviceQueueFamilyProperties(context.physical, count, items);
  });
  for (uint32_t i = 0; i < families.size(); ++i) {
    if (families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) return i;
  }
  fail("{} has no compute queue", context.info.hardware);
}

}  // namespace

Context::Context(int index) : physical(vk.physical_devices().at(index)) {
  vk.vkGetPhysicalDeviceProperties(physical, &properties);
  info.name = fmt::format("vulkan:{}", index);
  info.hardware = properties.deviceName;
  info.is_software = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;

  Extensions extensions(vk, physical);
  if (properties.apiVersion < VK_API_VERSION_1_3 ||
      !extensions.enable(VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME)) {
    fail("the driver of {} lacks Vulkan 1.3 with push descriptors; update it", info.hardware);
  }
  extensions.enable("VK_KHR_portability_subset");  // Whoever offers it requires it.
  has_memory_budget = extensions.enable(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  const bool has_matrices = extensions.enable(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
  const bool has_bfloat16 = extensions.enable(VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME);

  Features offered(has_matrices, has_bfloat16);
  vk.vkGetPhysicalDeviceFeatures2(physical, &offered.all);
  Features enabled(has_matrices, has_bfloat16);
  enabled.keep_useful(offered);
  read_limits(*this, extensions);
  read_features(*this, enabled);
  queue_family = find_queue_family(*this);

  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo create_info{
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = &enabled.all,
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queue,
      .enabledExtensionCount = static_cast<uint32_t>(extensions.enabled().size()),
      .ppEnabledExtensionNames = extensions.enabled().data()};
  VkDevice created = nullptr;
  check(vk.vkCreateDevice(physical, &create_info, nullptr, &created), "open the device");
  device = {created, [this](VkDevice owned) { vk.vkDestroyDevice(owned, nullptr); }};
}

}  // namespace ingot::vulkan
