#include "core/runtime.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"

namespace ingot {

Runtime::Runtime(std::shared_ptr<Backend> backend, const DeviceOptions& options)
    : backend_(std::move(backend)),
      options_(options),
      info_(backend_->info()),
      allowance_(
          std::make_shared<Allowance>(options.memory_bytes > 0 ? options.memory_bytes : SIZE_MAX)),
      pool_(std::make_shared<Pool>(backend_, allowance_,
                                   Pool::Options{.checked = options.check_memory})) {
  // Kernels address a binding with 32-bit byte offsets.
  info_.max_binding_bytes = std::min(info_.max_binding_bytes, size_t{1} << 31);
  if (options.max_binding_bytes != 0) {
    info_.max_binding_bytes = std::min(info_.max_binding_bytes, options.max_binding_bytes);
  }
  if (options.max_launch_work != 0 && !info_.is_host) {
    const int64_t own = info_.max_launch_work != 0 ? info_.max_launch_work : INT64_MAX;
    info_.max_launch_work = std::min(own, options.max_launch_work);
  }
  if (options.default_limits && !info_.is_host) {
    info_.max_buffer_bytes = std::min(info_.max_buffer_bytes, size_t{256} << 20);
    info_.max_binding_bytes = std::min(info_.max_binding_bytes, size_t{128} << 20);
    info_.shared_memory_bytes = size_t{16} << 10;
    info_.stores_f16 = false;
    info_.stores_bf16 = false;
  }
  if (options.max_cuda_capability != 0) {
    info_.cuda_capability = std::min(info_.cuda_capability, options.max_cuda_capability);
    if (options.max_cuda_capability < 90) info_.max_cluster_size = 1;
  }
  if (options.portable_only || options.default_limits) {
    info_.f16_matrix_tile = 0;
    info_.bf16_matrix_tile = 0;
    info_.cuda_capability = 0;
    info_.max_cluster_size = 1;
  }
}

std::shared_ptr<Block> Runtime::allocate(size_t size_bytes) {
  if (size_bytes > info_.max_buffer_bytes) {
    throw OutOfMemory(fmt::format("{} has a limit of {} for one tensor and this run needs {}.",
                                  info_.name, format_bytes(info_.max_buffer_bytes),
                                  format_bytes(size_bytes)));
  }
  return (is_capturing() ? capture_->pool : pool_)->lend(size_bytes);
}

std::optional<size_t> Runtime::free_bytes() {
  pool_->trim();
  return allowance_->free_bytes(*backend_);
}

void Runtime::require_room(size_t size_bytes) {
  const auto fits = [&] {
    return size_bytes <= allowance_->free_bytes(*backend_).value_or(size_bytes);
  };
  if (fits()) return;
  pool_->trim();
  if (!fits()) throw OutOfMemory(info_.name, allowance_->free_bytes(*backend_), size_bytes);
}

void Runtime::write(const Binding& binding, std::span<const std::byte> bytes) {
  require_not_capturing("write a tensor from the host");
  if (!bytes.empty()) backend_->write(binding.buffer(), binding.offset_bytes, bytes);
}

void Runtime::read(const Binding& binding, std::span<std::byte> bytes) {
  require_not_capturing("read a tensor");
  if (!bytes.empty()) backend_->read(binding.buffer(), binding.offset_bytes, bytes);
}

void Runtime::submit(Launch launch) {
  if (launch.kernel != nullptr && info_.cuda_capability != 0 &&
      launch.kernel->least_cuda_capability > info_.cuda_capability) {
    fail("{} needs a newer GPU than {}", launch.kernel->entry_point, info_.hardware);
  }
  // Outside a graph, the launch before it may well have written its weights.
  launch.starts_early &= is_capturing();
  if (!is_capturing()) return observer_ ? run_observed({&launch, 1}) : backend_->launch(launch);

  for (const Argument& argument : launch.arguments) {
    const Block* block = argument.binding.block;
    if (block != nullptr && block->pool != capture_->pool.get()) {
      capture_->earlier.insert(block->lease.lock());
    }
  }
  capture_->launches.push_back(std::move(launch));
}

void Runtime::run_observed(std::span<const Launch> launches) {
  const std::vector<double> seconds = backend_->time(launches);
  for (size_t i = 0; i < launches.size(); ++i) observer_(launches[i].name, seconds[i]);
}

Capture Runtime::capture(const std::function<void()>& work, std::shared_ptr<Pool> pool) {
  require_not_capturing("start another capture");
  const Pool::Options pool_options{.planning = true, .checked = options_.check_memory};
  Capture capture{.pool = pool ? std::move(pool)
                               : std::make_shared<Pool>(backend_, allowance_, pool_options)};
  capture_ = &capture;
  try {
    work();
  } catch (...) {
    capture_ = nullptr;
    throw;
  }
  capture_ = nullptr;
  pool_->trim();
  capture.pool->commit();
  return capture;
}

std::vector<Launch>& Runtime::captured_launches() {
  if (!is_capturing()) fail("no graph is being captured");
  return capture_->launches;
}

void Runtime::synchronize() {
  require_not_capturing("wait for the device");
  backend_->synchronize();
  if (options_.check_memory) {
    pool_->check_guards();
    pool_->trim();
  }
}

void Runtime::require_not_capturing(const char* action) const {
  if (is_capturing()) fail("cannot {} while a graph is being captured", action);
}

}  // namespace ingot
