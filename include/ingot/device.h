#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/dtype.h"

namespace ingot {

class Runtime;

/// What a device can do. Ops choose their kernels from this, never from a device's name.
struct DeviceInfo {
  std::string name;          ///< What `Device::open` takes, such as "vulkan:0".
  std::string hardware;      ///< The processor, in its driver's words.
  bool is_host = false;      ///< Runs C++ kernels on the CPU rather than compiled Slang.
  bool is_software = false;  ///< A GPU driver that is emulated on the CPU.

  size_t memory_bytes = 0;             ///< 0 where the device does not say.
  size_t max_buffer_bytes = SIZE_MAX;  ///< The largest tensor.
  size_t max_binding_bytes = 0;        ///< How much of one buffer a single launch can address.
  size_t shared_memory_bytes = 0;
  int subgroup_size = 1;  ///< 1 without subgroups; 0 where only a running kernel learns it.
  int compute_units = 1;  ///< Multiprocessors or CPU threads; an estimate where drivers do not say.

  int max_cluster_size = 1;
  bool has_vector_access = false;  ///< Kernels can read and write 16 bytes of any type at once.
  bool stores_f16 = false;
  bool stores_bf16 = false;
  int f16_matrix_tile = 0;   ///< Edge of the f16 cooperative matrices, or 0 without them.
  int bf16_matrix_tile = 0;  ///< Edge of the bf16 cooperative matrices, or 0 without them.
  int cuda_capability = 0;   ///< 90 for compute capability 9.0; 0 where CUDA code cannot run.
  /// Where the cooperative matrices are not cubic, as on Intel, the tile above is their height.
  int matrix_width = 0;
  int matrix_depth = 0;
  /// The most multiply-adds in one launch, so that no watchdog resets the GPU. 0 without a limit.
  int64_t max_launch_work = 0;

  bool supports(DType dtype) const;

  /// bf16 where tensor cores take it, else f16 where they take that, else f32.
  DType fastest_dtype() const;
};

struct DeviceOptions {
  int threads = 0;               ///< For the CPU device; 0 means one per core.
  size_t max_binding_bytes = 0;  ///< Lowers the device's own limit when not 0.
  bool portable_only = false;    ///< Uses no vendor library and no matrix units.
  bool default_limits = false;   ///< Holds a GPU to WebGPU's default limits, with no option.
  /// Passes over kernels whose last bits vary between runs, or in generation with the other rows.
  bool deterministic = false;
  bool check_memory = false;    ///< Fills new tensors with NaN and puts guard bytes after them.
  int max_cuda_capability = 0;  ///< Unless 0, takes the kernels of a GPU that old, such as 86.
  size_t memory_bytes = 0;      ///< Unless 0, the most that its tensors may take together.
  int64_t max_launch_work = 0;  ///< Lowers the device's own limit when not 0.
};

/// One entry of `Device::list`.
struct DeviceStatus {
  DeviceInfo info;          ///< Only the name is set when the device is unavailable.
  std::string unavailable;  ///< Why it cannot be opened; empty when it can.
};

/// Is told a kernel's name, and its seconds on the device.
using KernelObserver = std::function<void(std::string_view kernel, double seconds)>;

/// A shared handle to a processor, its memory and its queue. One thread uses it at a time.
class Device {
 public:
  /// `name` is "auto", "cpu", "cuda", "vulkan" or "webgpu", with an optional ":N".
  static Device open(std::string_view name, const DeviceOptions& options = {});

  /// The fastest real GPU, else the CPU. Never a software GPU driver.
  static Device best(const DeviceOptions& options = {});

  static std::vector<DeviceStatus> list();

  explicit Device(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}

  const DeviceInfo& info() const;
  const std::string& name() const { return info().name; }

  /// Waits for all queued work. With `check_memory`, throws if a kernel wrote outside a tensor.
  void synchronize() const;

  /// From now on, runs each launch alone and times it, which is much slower; an empty observer ends
  /// that. Returns the one before.
  KernelObserver observe(KernelObserver observer) const;

  Runtime& runtime() const { return *runtime_; }

  bool operator==(const Device&) const = default;

 private:
  std::shared_ptr<Runtime> runtime_;
};

/// While one exists, a CUDA device queues its work on the caller's `cudaStream_t`. Nothing orders
/// that with the device's own stream, so use only borrowed tensors meanwhile.
class OnCudaStream {
 public:
  OnCudaStream(Device device, void* stream);
  ~OnCudaStream();
  OnCudaStream(const OnCudaStream&) = delete;
  OnCudaStream& operator=(const OnCudaStream&) = delete;

 private:
  Device device_;
  std::optional<void*> previous_;
};

}  // namespace ingot
