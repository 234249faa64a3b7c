#pragma once

#include <unordered_map>

#include "core/launch.h"
#include "device/vulkan/memory.h"
#include "device/vulkan/pipeline_cache.h"

namespace ingot::vulkan {

/// Turns launches into dispatches, creating each kernel's pipeline on first use.
class Pipelines {
 public:
  /// Only `dispatch` needs the placeholder.
  Pipelines(const Context& context, std::unique_ptr<VulkanBuffer> placeholder);

  void dispatch(VkCommandBuffer commands, const Launch& launch);
  VkPipeline pipeline_of(const Kernel& kernel);

 private:
  VkDescriptorBufferInfo describe(const Binding& binding) const;

  const Context& context_;
  PipelineCache cache_;
  std::unique_ptr<VulkanBuffer> placeholder_;  // Bound where a buffer is absent.
  Owned<VkDescriptorSetLayout> set_layout_;    // One layout serves every kernel.
  Owned<VkPipelineLayout> layout_;
  std::unordered_map<const Kernel*, Owned<VkPipeline>> pipelines_;
};

}  // namespace ingot::vulkan
