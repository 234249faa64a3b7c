#pragma once

#include <functional>
#include <memory>
#include <span>
#include <typeindex>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/backend.h"
#include "core/pool.h"

namespace ingot {

/// What a capture collects.
struct Capture {
  std::vector<Launch> launches;
  std::shared_ptr<Pool> pool;                          ///< Of the tensors made during it.
  std::unordered_set<std::shared_ptr<Block>> earlier;  ///< Keeps alive those made before it.
};

/// What stands behind a Device, and is the same for every backend: memory pools and capture.
class Runtime {
 public:
  Runtime(std::shared_ptr<Backend> backend, const DeviceOptions& options);

  /// The backend's, narrowed by the options.
  const DeviceInfo& info() const { return info_; }
  const DeviceOptions& options() const { return options_; }
  Backend& backend() const { return *backend_; }

  std::shared_ptr<Block> allocate(size_t size_bytes);
  /// Once idle blocks have been given back. Nothing where the device does not say.
  std::optional<size_t> free_bytes();
  /// Throws OutOfMemory with the whole need, before any of it is allocated.
  void require_room(size_t size_bytes);
  void write(const Binding& binding, std::span<const std::byte> bytes);
  void read(const Binding& binding, std::span<std::byte> bytes);

  /// Queues a launch, or adds it to the capture in progress.
  void submit(Launch launch);

  KernelObserver& observer() { return observer_; }
  /// Runs the launches one at a time, and tells the observer of each.
  void run_observed(std::span<const Launch> launches);

  /// `pool` is that of an earlier capture, or null for a new one.
  Capture capture(const std::function<void()>& work, std::shared_ptr<Pool> pool = nullptr);
  bool is_capturing() const { return capture_ != nullptr; }
  /// Those of the capture in progress, for work that has to go among them.
  std::vector<Launch>& captured_launches();
  /// The capture in progress then needs less memory. Later ones that share its pool may need more.
  void pack_tightly() { capture_->pool->pack_tightly(); }

  void synchronize();

  /// State that an op keeps for the life of the device, such as a library's handle. It is made from
  /// the backend on first use.
  template <typename State>
  State& attachment() {
    std::shared_ptr<void>& slot = attachments_[typeid(State)];
    if (!slot) slot = std::make_shared<State>(*backend_);
    return *static_cast<State*>(slot.get());
  }

 private:
  void require_not_capturing(const char* action) const;

  std::shared_ptr<Backend> backend_;
  DeviceOptions options_;
  DeviceInfo info_;
  std::shared_ptr<Allowance> allowance_;
  std::shared_ptr<Pool> pool_;
  Capture* capture_ = nullptr;
  KernelObserver observer_;
  std::unordered_map<std::type_index, std::shared_ptr<void>> attachments_;
};

}  // namespace ingot
