#include "device/vulkan/context.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "core/error.h"
#include "device/batch.h"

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

/// The largest product of `type` that accumulates in f32, of up to 16 each way, and cubic if any
/// is.
VkCooperativeMatrixPropertiesKHR best_matrices(const Context& context, VkComponentTypeKHR type) {
  auto shapes = enumerate<VkCooperativeMatrixPropertiesKHR>(
      [&](uint32_t* count, auto items) {
        context.vk.vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR(context.physical, count,
                                                                     items);
      },
      {VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR});
  std::erase_if(shapes, [&](const auto& it) {
    return it.scope != VK_SCOPE_SUBGROUP_KHR || it.AType != type || it.BType != type ||
           it.CType != VK_COMPONENT_TYPE_FLOAT32_KHR || it.ResultType != it.CType ||
           std::max({it.MSize, it.NSize, it.KSize}) > 16;
  });
  if (shapes.empty()) return {};
  return std::ranges::max(shapes, {}, [](const auto& it) {
    return std::pair(it.MSize == it.NSize && it.MSize == it.KSize, it.MSize * it.NSize * it.KSize);
  });
}

/// An APU's own heap is a small part of the memory that it reaches just as fast.
size_t device_memory_bytes(const Context& context) {
  VkPhysicalDeviceMemoryProperties memory;
  context.vk.vkGetPhysicalDeviceMemoryProperties(context.physical, &memory);
  size_t total = 0;
  for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
    if (context.shares_host_memory) {
      total += heap.size;
    } else if (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) {
      total = std::max<size_t>(total, heap.size);
    }
  }
  return total;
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
  const bool can_pin = (vulkan13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
  if (can_pin &&
      vulkan13.minSubgroupSize < std::min(preferred_subgroup_size, vulkan13.maxSubgroupSize)) {
    context.widest_free_subgroup = vulkan13.maxSubgroupSize;
  }
  DeviceInfo& info = context.info;
  info.max_launch_work =
      Batch::most_work(all.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU);
  info.memory_bytes = device_memory_bytes(context);
  info.max_binding_bytes = all.properties.limits.maxStorageBufferRange;
  info.shared_memory_bytes = all.properties.limits.maxComputeSharedMemorySize;
  info.has_vector_access = true;
  info.compute_units = static_cast<int>(multiprocessors.shaderSMCount);
  info.subgroup_size =
      static_cast<int>(can_pin ? std::clamp(preferred_subgroup_size, vulkan13.minSubgroupSize,
                                            vulkan13.maxSubgroupSize)
                               : vulkan11.subgroupSize);
  if (can_pin)
    context.most_pinned_threads =
        uint64_t{vulkan13.maxComputeWorkgroupSubgroups} * vulkan13.minSubgroupSize;
}

void read_features(Context& context, const Features& features) {
  DeviceInfo& info = context.info;
  info.stores_bf16 =
      features.all.features.shaderInt16 && features.vulkan11.storageBuffer16BitAccess;
  info.stores_f16 = info.stores_bf16 && features.vulkan12.shaderFloat16;
  if (!info.stores_f16 || !features.matrices.cooperativeMatrix) return;
  const auto f16 = best_matrices(context, VK_COMPONENT_TYPE_FLOAT16_KHR);
  info.f16_matrix_tile = static_cast<int>(f16.MSize);
  if (f16.MSize != f16.NSize || f16.MSize != f16.KSize) {
    info.matrix_width = static_cast<int>(f16.NSize);
    info.matrix_depth = static_cast<int>(f16.KSize);
    // Intel's instructions give each lane one column.
    if (context.widest_free_subgroup != 0) info.subgroup_size = info.matrix_width;
  } else if (features.bfloat16.shaderBFloat16CooperativeMatrix) {
    const auto bf16 = best_matrices(context, VK_COMPONENT_TYPE_BFLOAT16_KHR);
    if (bf16.MSize == bf16.NSize && bf16.MSize == bf16.KSize)
      info.bf16_matrix_tile = static_cast<int>(bf16.MSize);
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
  shares_host_memory = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;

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
