// A Vulkan driver that is lavapipe, under the limits of the GPU that VENDOR_GPU names. The
// validation layer above it holds every kernel and call to those. VENDOR_LAVAPIPE is the library.

#include <dlfcn.h>
#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <string>
#include <string_view>

namespace {

constexpr uint32_t mebibyte = 1 << 20;

/// Where lavapipe offers less, its own limit stands.
struct Gpu {
  uint32_t shared_bytes = 32 << 10;
  uint32_t group_threads = 1024;
  uint32_t binding_bytes = UINT32_MAX;
  uint32_t binding_alignment = 4;
  uint64_t allocation_bytes = uint64_t{2048} * mebibyte;
  uint32_t storage_buffers = UINT32_MAX;
  bool has_16_bit_uniforms = true;
  std::array<uint32_t, 3> matrices = {};
  uint64_t own_heap_bytes = 0;  ///< Of an APU.
};

const Gpu& gpu() {
  static const std::map<std::string, Gpu> all{
      {"amd", {.matrices = {16, 16, 16}}},
      {"amd-apu", {.own_heap_bytes = uint64_t{32} * mebibyte}},
      {"intel", {.binding_bytes = 1024 * mebibyte - 4, .matrices = {8, 8, 16}}},
      {"apple", {.binding_alignment = 16, .storage_buffers = 31}},
      {"adreno",
       {.shared_bytes = 16 << 10,
        .binding_bytes = 128 * mebibyte,
        .binding_alignment = 64,
        .allocation_bytes = uint64_t{1024} * mebibyte,
        .has_16_bit_uniforms = false}},
      {"mali", {.group_threads = 512, .binding_bytes = 256 * mebibyte, .binding_alignment = 64}}};
  const char* name = std::getenv("VENDOR_GPU");
  return all.at(name != nullptr ? name : "");
}

void* of_lavapipe(const char* name) {
  static void* const library = dlopen(std::getenv("VENDOR_LAVAPIPE"), RTLD_NOW);
  return dlsym(library, name);
}

/// Lavapipe's own function, for one that is replaced.
template <auto Replacement>
decltype(Replacement) real = nullptr;

template <typename Link>
Link* link_in(void* head, VkStructureType type) {
  auto* link = static_cast<VkBaseOutStructure*>(head);
  while (link != nullptr && link->sType != type) link = link->pNext;
  return reinterpret_cast<Link*>(link);
}

void lower(uint32_t& limit, uint32_t most) { limit = std::min(limit, most); }

void describe(VkPhysicalDeviceProperties& properties) {
  VkPhysicalDeviceLimits& limits = properties.limits;
  lower(limits.maxComputeSharedMemorySize, gpu().shared_bytes);
  lower(limits.maxComputeWorkGroupInvocations, gpu().group_threads);
  lower(limits.maxComputeWorkGroupSize[0], gpu().group_threads);
  lower(limits.maxStorageBufferRange, gpu().binding_bytes);
  lower(limits.maxPerStageDescriptorStorageBuffers, gpu().storage_buffers);
  lower(limits.maxPushConstantsSize, 128);
  for (uint32_t& count : limits.maxComputeWorkGroupCount) lower(count, 65535);
  limits.minStorageBufferOffsetAlignment =
      std::max<uint64_t>(limits.minStorageBufferOffsetAlignment, gpu().binding_alignment);
  if (gpu().own_heap_bytes != 0) properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
}

void get_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
  real<get_properties>(device, properties);
  describe(*properties);
}

void get_all_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties2* all) {
  real<get_all_properties>(device, all);
  describe(all->properties);
  if (auto* it = link_in<VkPhysicalDeviceVulkan11Properties>(
          all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES)) {
    it->maxMemoryAllocationSize = std::min(it->maxMemoryAllocationSize, gpu().allocation_bytes);
  }
  auto* sizes = link_in<VkPhysicalDeviceVulkan13Properties>(
      all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES);
  if (sizes != nullptr && gpu().matrices[0] == 8) sizes->maxSubgroupSize = 32;
}

void get_features(VkPhysicalDevice device, VkPhysicalDeviceFeatures2* all) {
  real<get_features>(device, all);
  if (auto* it = link_in<VkPhysicalDeviceVulkan11Features>(
          all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES)) {
    it->uniformAndStorageBuffer16BitAccess = gpu().has_16_bit_uniforms;
  }
}

VkResult get_matrices(VkPhysicalDevice /*device*/, uint32_t* count,
                      VkCooperativeMatrixPropertiesKHR* shapes) {
  const auto [height, width, depth] = gpu().matrices;
  *count = height != 0 ? 1 : 0;
  if (shapes != nullptr && height != 0) {
    *shapes = {.sType = shapes->sType,
               .pNext = shapes->pNext,
               .MSize = height,
               .NSize = width,
               .KSize = depth,
               .AType = VK_COMPONENT_TYPE_FLOAT16_KHR,
               .BType = VK_COMPONENT_TYPE_FLOAT16_KHR,
               .CType = VK_COMPONENT_TYPE_FLOAT32_KHR,
               .ResultType = VK_COMPONENT_TYPE_FLOAT32_KHR,
               .scope = VK_SCOPE_SUBGROUP_KHR};
  }
  return VK_SUCCESS;
}

// Lavapipe has one heap and one type of memory. An APU has a small one of its own, and the host's.

void add_own_heap(VkPhysicalDeviceMemoryProperties& memory) {
  memory.memoryHeapCount = memory.memoryTypeCount = 2;
  memory.memoryHeaps[1] = {memory.memoryHeaps[0].size, 0};
  memory.memoryHeaps[0].size = gpu().own_heap_bytes;
  memory.memoryTypes[1] = {
      memory.memoryTypes[0].propertyFlags & ~VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 1};
  memory.memoryTypes[0].propertyFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
}

void get_memory(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties* memory) {
  real<get_memory>(device, memory);
  add_own_heap(*memory);
}

void get_all_memory(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties2* all) {
  real<get_all_memory>(device, all);
  add_own_heap(all->memoryProperties);
  if (auto* it = link_in<VkPhysicalDeviceMemoryBudgetPropertiesEXT>(
          all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT)) {
    it->heapBudget[1] = all->memoryProperties.memoryHeaps[1].size;
    it->heapBudget[0] = gpu().own_heap_bytes;
    it->heapUsage[0] = it->heapUsage[1] = 0;
  }
}

void get_needs(VkDevice device, VkBuffer buffer, VkMemoryRequirements* needs) {
  real<get_needs>(device, buffer, needs);
  needs->memoryTypeBits = 3;
}

void get_all_needs(VkDevice device, const VkBufferMemoryRequirementsInfo2* buffer,
                   VkMemoryRequirements2* needs) {
  real<get_all_needs>(device, buffer, needs);
  needs->memoryRequirements.memoryTypeBits = 3;
}

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* wanted,
                  const VkAllocationCallbacks* callbacks, VkDeviceMemory* memory) {
  if (wanted->memoryTypeIndex == 0 && wanted->allocationSize > gpu().own_heap_bytes)
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  VkMemoryAllocateInfo own = *wanted;
  own.memoryTypeIndex = 0;
  return real<allocate>(device, &own, callbacks, memory);
}

template <auto Replacement>
PFN_vkVoidFunction replace(PFN_vkVoidFunction function) {
  real<Replacement> = reinterpret_cast<decltype(Replacement)>(function);
  return reinterpret_cast<PFN_vkVoidFunction>(Replacement);
}

PFN_vkVoidFunction get_device_function(VkDevice device, const char* name);

PFN_vkVoidFunction replacement_of(std::string_view name, PFN_vkVoidFunction own) {
  if (own == nullptr) return own;
  if (name.ends_with("KHR")) name.remove_suffix(3);
  if (name == "vkGetDeviceProcAddr") return replace<get_device_function>(own);
  if (name == "vkGetPhysicalDeviceProperties") return replace<get_properties>(own);
  if (name == "vkGetPhysicalDeviceProperties2") return replace<get_all_properties>(own);
  if (name == "vkGetPhysicalDeviceFeatures2") return replace<get_features>(own);
  if (name == "vkGetPhysicalDeviceCooperativeMatrixProperties") return replace<get_matrices>(own);
  if (gpu().own_heap_bytes == 0) return own;
  if (name == "vkGetPhysicalDeviceMemoryProperties") return replace<get_memory>(own);
  if (name == "vkGetPhysicalDeviceMemoryProperties2") return replace<get_all_memory>(own);
  if (name == "vkGetBufferMemoryRequirements") return replace<get_needs>(own);
  if (name == "vkGetBufferMemoryRequirements2") return replace<get_all_needs>(own);
  return name == "vkAllocateMemory" ? replace<allocate>(own) : own;
}

PFN_vkVoidFunction get_device_function(VkDevice device, const char* name) {
  return replacement_of(name, real<get_device_function>(device, name));
}

PFN_vkVoidFunction look_up(const char* finder, VkInstance instance, const char* name) {
  const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(of_lavapipe(finder));
  return replacement_of(name, find(instance, name));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the loader asks for these.
extern "C" VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t* version) {
  lower(*version, 6);  // From 7 on, the loader would look these functions up in lavapipe.
  return reinterpret_cast<VkResult (*)(uint32_t*)>(of_lavapipe(__func__))(version);
}

extern "C" PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char* name) {
  return look_up(__func__, instance, name);
}

extern "C" PFN_vkVoidFunction vk_icdGetPhysicalDeviceProcAddr(VkInstance instance,
                                                              const char* name) {
  return look_up(__func__, instance, name);
}
// NOLINTEND(readability-identifier-naming)
