#include "device/vulkan/pipelines.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/error.h"
#include "device/uniforms.h"

namespace ingot::vulkan {
namespace {

// The kernel compiler holds every kernel to these.
constexpr uint32_t max_buffers = 8;
constexpr uint32_t push_constant_bytes = 128;

/// A module's capabilities come first, after its header.
bool uses_cooperative_matrices(std::span<const uint32_t> words) {
  constexpr uint32_t op_capability = 2 << 16 | 17;
  constexpr uint32_t cooperative_matrix = 6022;
  for (size_t at = 5; words[at] == op_capability; at += 2) {
    if (words[at + 1] == cooperative_matrix) return true;
  }
  return false;
}

}  // namespace

Pipelines::Pipelines(const Context& context, std::unique_ptr<VulkanBuffer> placeholder)
    : context_(context), cache_(context), placeholder_(std::move(placeholder)) {
  const Instance& vk = context.vk;
  std::array<VkDescriptorSetLayoutBinding, max_buffers> slots{};
  for (uint32_t i = 0; i < max_buffers; ++i) {
    slots[i] = {i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT};
  }
  set_layout_ = context.make(vk.vkCreateDescriptorSetLayout, vk.vkDestroyDescriptorSetLayout,
                             {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                              .flags = VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR,
                              .bindingCount = max_buffers,
                              .pBindings = slots.data()});
  VkDescriptorSetLayout set_layout = set_layout_.get();
  const VkPushConstantRange constants{VK_SHADER_STAGE_COMPUTE_BIT, 0, push_constant_bytes};
  layout_ = context.make(vk.vkCreatePipelineLayout, vk.vkDestroyPipelineLayout,
                         {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                          .setLayoutCount = 1,
                          .pSetLayouts = &set_layout,
                          .pushConstantRangeCount = 1,
                          .pPushConstantRanges = &constants});
}

void Pipelines::dispatch(VkCommandBuffer commands, const Launch& launch) {
  std::array<VkDescriptorBufferInfo, max_buffers> buffers{};
  std::array<VkWriteDescriptorSet, max_buffers> writes{};
  uint32_t count = 0;
  for (const Argument& argument : launch.arguments) {
    if (argument.kind == Argument::Kind::value) continue;
    buffers[count] = describe(argument.binding);
    writes[count] = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                     .dstBinding = count,
                     .descriptorCount = 1,
                     .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                     .pBufferInfo = &buffers[count]};
    ++count;
  }
  std::array<std::byte, push_constant_bytes> constants{};
  pack_uniforms(launch, &KernelParameter::spirv_offset, constants);

  const Instance& vk = context_.vk;
  vk.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline_of(*launch.kernel));
  vk.vkCmdPushDescriptorSetKHR(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout_.get(), 0, count,
                               writes.data());
  vk.vkCmdPushConstants(commands, layout_.get(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                        push_constant_bytes, constants.data());
  const Grid grid = fold_grid(launch.group_count);
  vk.vkCmdDispatch(commands, grid.x, grid.y, 1);
}

// The range runs to the buffer's end where it may, so that a stray write reaches the guard bytes
// instead of being dropped by a driver that clips it.
VkDescriptorBufferInfo Pipelines::describe(const Binding& binding) const {
  const auto& buffer =
      binding.present() ? static_cast<VulkanBuffer&>(binding.buffer()) : *placeholder_;
  const size_t start = aligned_start(binding);
  return {buffer.handle.get(), start,
          std::min(buffer.size_bytes - start, context_.info.max_binding_bytes)};
}

VkPipeline Pipelines::pipeline_of(const Kernel& kernel) {
  Owned<VkPipeline>& pipeline = pipelines_[&kernel];
  if (pipeline) return pipeline.get();
  if (kernel.spirv.empty()) fail("{} has no Vulkan version", kernel.entry_point);

  const Instance& vk = context_.vk;
  std::vector<uint32_t> words(kernel.spirv.size() / sizeof(uint32_t));
  std::memcpy(words.data(), kernel.spirv.data(), kernel.spirv.size());
  const auto module = context_.make(vk.vkCreateShaderModule, vk.vkDestroyShaderModule,
                                    {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = kernel.spirv.size(),
                                     .pCode = words.data()});

  const auto subgroup_size = static_cast<uint32_t>(context_.info.subgroup_size);
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo pinned{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = subgroup_size};
  VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module.get(),
                .pName = "main"},
      .layout = layout_.get()};
  if (context_.widest_free_subgroup != 0 && !uses_cooperative_matrices(words)) {
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_ALLOW_VARYING_SUBGROUP_SIZE_BIT;
    if (kernel.thread_count % context_.widest_free_subgroup == 0)
      info.stage.flags |= VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  } else if (kernel.thread_count % subgroup_size == 0) {
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    if (kernel.thread_count <= context_.most_pinned_threads) info.stage.pNext = &pinned;
  }
  VkDevice device = context_.device.get();
  VkPipeline created = nullptr;
  check(vk.vkCreateComputePipelines(device, cache_.handle(), 1, &info, nullptr, &created),
        "compile a kernel");
  pipeline = {created,
              [&vk, device](VkPipeline owned) { vk.vkDestroyPipeline(device, owned, nullptr); }};
  return created;
}

}  // namespace ingot::vulkan
