#include "device/cpu/cpu_backend.h"

#include <algorithm>
#include <limits>

#include "core/stopwatch.h"
#include "device/backends.h"
#include "device/cpu/amx.h"
#include "os/host.h"

namespace ingot {
namespace {

// The system promises memory that it lacks and kills the process later, so allocations from this
// size up ask first. Asking costs some tens of microseconds.
constexpr size_t checked_allocation_bytes = size_t{16} << 20;

struct CpuBuffer final : Buffer {
  void* address() override { return bytes; }

  hwy::AlignedFreeUniquePtr<std::byte[]> owned;
  std::byte* bytes = nullptr;
};

std::byte* address_of(Buffer& buffer) { return static_cast<CpuBuffer&>(buffer).bytes; }

class CpuRecording final : public Recording {
 public:
  CpuRecording(Backend& backend, std::span<const Launch> launches)
      : backend_(backend), launches_(launches) {}

  void replay() override {
    for (const Launch& launch : launches_) backend_.launch(launch);
  }

 private:
  Backend& backend_;
  std::span<const Launch> launches_;
};

/// Runs each launch before returning from it.
class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int thread_count)
      : threads_(thread_count),
        info_{.name = "cpu",
              .hardware = os::processor_name() + (amx::is_granted() ? ", with AMX" : ""),
              .is_host = true,
              .memory_bytes = os::memory_bytes(),
              .max_binding_bytes = std::numeric_limits<size_t>::max(),
              .compute_units = thread_count,
              .stores_f16 = true,
              .stores_bf16 = true} {}

  const DeviceInfo& info() const override { return info_; }
  std::optional<size_t> free_bytes() override { return os::available_bytes(); }

  std::unique_ptr<Buffer> allocate(size_t size_bytes) override {
    if (size_bytes >= checked_allocation_bytes && size_bytes > free_bytes()) return nullptr;
    auto buffer = std::make_unique<CpuBuffer>();
    buffer->owned = hwy::AllocateAligned<std::byte>(size_bytes);
    if (!buffer->owned) return nullptr;
    buffer->bytes = buffer->owned.get();
    os::prefer_large_pages(buffer->bytes, size_bytes);
    return buffer;
  }

  std::unique_ptr<Buffer> borrow(void* address) override {
    auto buffer = std::make_unique<CpuBuffer>();
    buffer->bytes = static_cast<std::byte*>(address);
    return buffer;
  }

  void write(Buffer& buffer, size_t offset_bytes, std::span<const std::byte> bytes) override {
    std::ranges::copy(bytes, address_of(buffer) + offset_bytes);
  }

  void read(Buffer& buffer, size_t offset_bytes, std::span<std::byte> bytes) override {
    std::copy_n(address_of(buffer) + offset_bytes, bytes.size(), bytes.data());
  }

  void launch(const Launch& launch) override {
    // Kernels run on threads that must not throw, so a binding without memory is refused here.
    for (const Argument& argument : launch.arguments) host_address(argument.binding);
    launch.call(*this);
  }

  std::unique_ptr<Recording> record(std::span<const Launch> launches) override {
    return std::make_unique<CpuRecording>(*this, launches);
  }

  std::vector<double> time(std::span<const Launch> launches) override {
    std::vector<double> seconds;
    for (const Launch& timed : launches) {
      const Stopwatch stopwatch;
      launch(timed);
      seconds.push_back(stopwatch.seconds());
    }
    return seconds;
  }

  void synchronize() override {}

  ThreadPool& threads() { return threads_; }

 private:
  ThreadPool threads_;
  DeviceInfo info_;
};

}  // namespace

std::byte* host_address(const Binding& binding) {
  return binding.present() ? address_of(binding.buffer()) + binding.offset_bytes : nullptr;
}

ThreadPool& host_threads(Backend& backend) { return static_cast<CpuBackend&>(backend).threads(); }

int count_cpu_devices() { return 1; }

std::unique_ptr<Backend> open_cpu(int /*index*/, const DeviceOptions& options) {
  return std::make_unique<CpuBackend>(options.threads > 0 ? options.threads : os::core_count());
}

}  // namespace ingot
