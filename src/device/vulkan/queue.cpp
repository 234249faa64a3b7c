#include "device/vulkan/queue.h"

#include "core/error.h"

namespace ingot::vulkan {
namespace {

// Far longer than the bounded submissions ahead of a wait can take, even on a software driver.
constexpr uint64_t patience_minutes = 30;

}  // namespace

Queue::Queue(const Context& context) : context_(context) {
  const Instance& vk = context.vk;
  vk.vkGetDeviceQueue(context.device.get(), context.queue_family, 0, &queue_);
  pool_ = context.make(vk.vkCreateCommandPool, vk.vkDestroyCommandPool,
                       {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                        .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                        .queueFamilyIndex = context.queue_family});
  const VkSemaphoreTypeCreateInfo timeline{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                           .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  timeline_ = context.make(vk.vkCreateSemaphore, vk.vkDestroySemaphore,
                           {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &timeline});
}

Owned<VkCommandBuffer> Queue::make_commands() const {
  const VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                         .commandPool = pool_.get(),
                                         .commandBufferCount = 1};
  VkCommandBuffer commands = nullptr;
  check(context_.vk.vkAllocateCommandBuffers(context_.device.get(), &info, &commands),
        "allocate a command buffer");
  return {commands, [this](VkCommandBuffer owned) {
            context_.vk.vkFreeCommandBuffers(context_.device.get(), pool_.get(), 1, &owned);
          }};
}

void Queue::begin(VkCommandBuffer commands, VkCommandBufferUsageFlags usage) const {
  const VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                      .flags = usage};
  check(context_.vk.vkBeginCommandBuffer(commands, &info), "record commands");
  barrier(commands, Scope::everything);
}

void Queue::barrier(VkCommandBuffer commands, Scope scope) const {
  VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                          .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                          .dstAccessMask = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
  VkPipelineStageFlags earlier = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
  VkPipelineStageFlags later = earlier;
  if (scope == Scope::everything) {
    barrier.srcAccessMask |= VK_ACCESS_TRANSFER_WRITE_BIT;
    barrier.dstAccessMask |=
        VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT | VK_ACCESS_HOST_READ_BIT;
    earlier |= VK_PIPELINE_STAGE_TRANSFER_BIT;
    later = earlier | VK_PIPELINE_STAGE_HOST_BIT;
  }
  context_.vk.vkCmdPipelineBarrier(commands, earlier, later, 0, 1, &barrier, 0, nullptr, 0,
                                   nullptr);
}

void Queue::end(VkCommandBuffer commands) const {
  check(context_.vk.vkEndCommandBuffer(commands), "record commands");
}

uint64_t Queue::submit(VkCommandBuffer commands) {
  const uint64_t ticket = last_ticket_ + 1;
  const VkTimelineSemaphoreSubmitInfo value{
      .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
      .signalSemaphoreValueCount = 1,
      .pSignalSemaphoreValues = &ticket};
  VkSemaphore timeline = timeline_.get();
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .pNext = &value,
                          .commandBufferCount = 1,
                          .pCommandBuffers = &commands,
                          .signalSemaphoreCount = 1,
                          .pSignalSemaphores = &timeline};
  check(context_.vk.vkQueueSubmit(queue_, 1, &info, nullptr), "submit work");
  return last_ticket_ = ticket;
}

void Queue::wait(uint64_t ticket) const {
  VkSemaphore timeline = timeline_.get();
  const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                 .semaphoreCount = 1,
                                 .pSemaphores = &timeline,
                                 .pValues = &ticket};
  const VkResult result =
      context_.vk.vkWaitSemaphores(context_.device.get(), &info, patience_minutes * 60'000'000'000);
  if (result == VK_TIMEOUT) {
    fail("{} has not finished its work in {} minutes", context_.info.name, patience_minutes);
  }
  check(result, "finish its work");
}

}  // namespace ingot::vulkan
