#include <algorithm>
#include <array>

#include "device/backends.h"
#include "device/batch.h"
#include "device/spares.h"
#include "device/vulkan/pipelines.h"
#include "device/vulkan/queue.h"

namespace ingot::vulkan {
namespace {

// The host may run this many submissions ahead of the device, each with this much to copy.
constexpr size_t slot_count = 4;
constexpr size_t staging_bytes = size_t{4} << 20;

VkBuffer handle_of(Buffer& buffer) { return static_cast<VulkanBuffer&>(buffer).handle.get(); }

std::unique_ptr<VulkanBuffer> placeholder_in(const Memory& memory) {
  std::unique_ptr<VulkanBuffer> buffer = memory.allocate(binding_alignment);
  if (!buffer) check(VK_ERROR_OUT_OF_DEVICE_MEMORY, "allocate a buffer");
  return buffer;
}

class VulkanBackend final : public Backend {
 public:
  explicit VulkanBackend(int index) : context_(index) {
    for (Slot& slot : slots_) {
      slot = {queue_.make_commands(), memory_.allocate_staging(staging_bytes)};
    }
  }
  ~VulkanBackend() override { try_synchronize(); }

  const DeviceInfo& info() const override { return context_.info; }
  std::optional<size_t> free_bytes() override { return memory_.free_bytes(); }

  std::unique_ptr<Buffer> allocate(size_t size_bytes) override {
    return memory_.allocate(size_bytes);
  }

  void write(Buffer& buffer, size_t offset_bytes, std::span<const std::byte> bytes) override {
    for (size_t done = 0; done < bytes.size(); done += staging_bytes) {
      const auto part = bytes.subspan(done, std::min(staging_bytes, bytes.size() - done));
      if (staged_bytes_ + part.size() > staging_bytes) flush();
      const Slot& slot = open_slot();
      std::ranges::copy(part, slot.staging->mapped + staged_bytes_);
      copy(*slot.staging, buffer, {staged_bytes_, offset_bytes + done, part.size()});
      staged_bytes_ += part.size();
    }
  }

  void read(Buffer& buffer, size_t offset_bytes, std::span<std::byte> bytes) override {
    for (size_t done = 0; done < bytes.size(); done += staging_bytes) {
      const auto part = bytes.subspan(done, std::min(staging_bytes, bytes.size() - done));
      const Slot& slot = open_slot();
      copy(buffer, *slot.staging, {offset_bytes + done, 0, part.size()});
      synchronize();
      std::copy_n(slot.staging->mapped, part.size(), part.data());
    }
  }

  // The copy leaves with whatever is submitted next.
  Reading start_reading(Buffer& buffer, size_t offset_bytes, size_t size_bytes) override {
    const auto landing =
        landings_.lend(size_bytes, [&](size_t size) { return memory_.allocate_staging(size); });
    copy(buffer, *landing, {offset_bytes, 0, size_bytes});
    return [this, landing, size_bytes, slot = current_slot_] {
      if (slot == current_slot_) flush();
      queue_.wait(slots_[slot].ticket);
      return std::vector(landing->mapped, landing->mapped + size_bytes);
    };
  }

  void launch(const Launch& launch) override {
    encode(open_slot().commands.get(), batch_, launch);
    if (batch_.is_full()) flush();
  }

  std::unique_ptr<Recording> record(std::span<const Launch> launches) override {
    auto recording = std::make_unique<VulkanRecording>(*this);
    for (size_t next = 0; next < launches.size();) {
      VkCommandBuffer commands = recording->batches.emplace_back(queue_.make_commands()).get();
      queue_.begin(commands, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT);
      for (Batch batch(info()); next < launches.size() && !batch.is_full(); ++next) {
        encode(commands, batch, launches[next]);
      }
      queue_.end(commands);
    }
    return recording;
  }

  std::vector<double> time(std::span<const Launch> launches) override {
    if (launches.empty()) return {};
    const Instance& vk = context_.vk;
    std::vector<uint64_t> ticks(2 * launches.size());
    const auto tick_count = static_cast<uint32_t>(ticks.size());
    const auto queries = context_.make(vk.vkCreateQueryPool, vk.vkDestroyQueryPool,
                                       {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                        .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                        .queryCount = tick_count});
    vk.vkCmdResetQueryPool(open_slot().commands.get(), queries.get(), 0, tick_count);
    for (uint32_t i = 0; i < launches.size(); ++i) {
      VkCommandBuffer commands = open_slot().commands.get();
      constexpr VkPipelineStageFlagBits when_idle = VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT;
      queue_.barrier(commands, Queue::Scope::kernels);
      batch_.add_barrier();
      vk.vkCmdWriteTimestamp(commands, when_idle, queries.get(), 2 * i);
      encode(commands, batch_, launches[i]);
      vk.vkCmdWriteTimestamp(commands, when_idle, queries.get(), 2 * i + 1);
      if (batch_.is_full()) flush();
    }
    synchronize();
    check(vk.vkGetQueryPoolResults(context_.device.get(), queries.get(), 0, tick_count,
                                   ticks.size() * sizeof(uint64_t), ticks.data(), sizeof(uint64_t),
                                   VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
          "time its kernels");
    const double tick_seconds = context_.properties.limits.timestampPeriod * 1e-9;
    std::vector<double> seconds(launches.size());
    for (size_t i = 0; i < seconds.size(); ++i) {
      seconds[i] = static_cast<double>(ticks[2 * i + 1] - ticks[2 * i]) * tick_seconds;
    }
    return seconds;
  }

  void synchronize() override {
    flush();
    queue_.wait_idle();
  }

 private:
  /// A command buffer for eager work, with the staging memory that its copies use.
  struct Slot {
    Owned<VkCommandBuffer> commands;
    std::unique_ptr<VulkanBuffer> staging;
    uint64_t ticket = 0;
  };

  struct VulkanRecording final : Recording {
    explicit VulkanRecording(VulkanBackend& owner) : backend(owner) {}

    void replay() override {
      backend.flush();
      for (const auto& commands : batches) backend.queue_.submit(commands.get());
    }

    VulkanBackend& backend;
    std::vector<Owned<VkCommandBuffer>> batches;
  };

  const Slot& open_slot() {
    const Slot& slot = slots_[current_slot_];
    if (!is_open_) {
      queue_.wait(slot.ticket);
      queue_.begin(slot.commands.get(), VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
      is_open_ = true;
    }
    return slot;
  }

  void flush() {
    if (!is_open_) return;
    Slot& slot = slots_[current_slot_];
    is_open_ = false;
    current_slot_ = (current_slot_ + 1) % slot_count;
    staged_bytes_ = 0;
    batch_ = Batch(info());
    queue_.end(slot.commands.get());
    slot.ticket = queue_.submit(slot.commands.get());
  }

  void copy(Buffer& source, Buffer& destination, const VkBufferCopy& region) {
    VkCommandBuffer commands = open_slot().commands.get();
    queue_.barrier(commands, Queue::Scope::everything);
    context_.vk.vkCmdCopyBuffer(commands, handle_of(source), handle_of(destination), 1, &region);
    queue_.barrier(commands, Queue::Scope::everything);
    batch_.add_barrier();
  }

  void encode(VkCommandBuffer commands, Batch& batch, const Launch& launch) {
    if (batch.depends(launch)) {
      queue_.barrier(commands, Queue::Scope::kernels);
      batch.add_barrier();
    }
    pipelines_.dispatch(commands, launch);
    batch.add(launch);
  }

  Context context_;
  Memory memory_{context_};
  Pipelines pipelines_{context_, placeholder_in(memory_)};
  Queue queue_{context_};

  std::array<Slot, slot_count> slots_;
  Spares<VulkanBuffer> landings_;
  size_t current_slot_ = 0;
  bool is_open_ = false;
  size_t staged_bytes_ = 0;
  Batch batch_{context_.info};
};

}  // namespace
}  // namespace ingot::vulkan

namespace ingot {

int count_vulkan_devices() {
  return static_cast<int>(vulkan::Instance().physical_devices().size());
}

std::unique_ptr<Backend> open_vulkan(int index, const DeviceOptions& /*options*/) {
  return std::make_unique<vulkan::VulkanBackend>(index);
}

}  // namespace ingot
