#include "device/webgpu/context.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "device/batch.h"

namespace ingot::webgpu {
namespace {

// WebGPU does not tell. They decide how far small products are split, so a wrong guess costs a
// little speed.
constexpr int discrete_compute_units = 128;
constexpr int other_compute_units = 16;

struct Adapter {
  std::string name;
  WGPUAdapterType type;
};

Adapter describe(const Api& gpu, WGPUAdapter adapter) {
  WGPUAdapterInfo info{};
  gpu.wgpuAdapterGetInfo(adapter, &info);
  Adapter result{to_text(info.device), info.adapterType};
  gpu.wgpuAdapterInfoFreeMembers(info);
  return result;
}

}  // namespace

Instance::Instance() {
  // The OpenGL backend would list each GPU a second time, with fewer features.
  const WGPUInstanceExtras extras{
      .chain = {.sType = static_cast<WGPUSType>(WGPUSType_InstanceExtras)},
      .backends = WGPUInstanceBackend_Primary,
      .flags = WGPUInstanceFlag_DiscardHalLabels};
  const WGPUInstanceDescriptor descriptor{.nextInChain = &extras.chain};
  handle_ = {wgpuCreateInstance(&descriptor), wgpuInstanceRelease};
  if (!handle_) fail("WebGPU could not start");
}

std::vector<Owned<WGPUAdapter>> Instance::adapters() const {
  std::vector<WGPUAdapter> handles(wgpuInstanceEnumerateAdapters(handle_.get(), nullptr, nullptr));
  if (handles.empty()) fail("WebGPU offers no adapter");
  wgpuInstanceEnumerateAdapters(handle_.get(), nullptr, handles.data());
  std::ranges::stable_sort(handles, {}, [&](WGPUAdapter adapter) {
    const WGPUAdapterType type = describe(*this, adapter).type;
    if (type == WGPUAdapterType_DiscreteGPU) return 0;
    return type == WGPUAdapterType_CPU ? 2 : 1;
  });
  std::vector<Owned<WGPUAdapter>> adapters;
  adapters.reserve(handles.size());
  for (WGPUAdapter handle : handles) adapters.emplace_back(handle, wgpuAdapterRelease);
  return adapters;
}

void Instance::wait_until(const bool& done) const {
  // NOLINTNEXTLINE(bugprone-infinite-loop): a callback sets it.
  while (!done) wgpuInstanceProcessEvents(handle_.get());
}

Context::Context(int index, const DeviceOptions& options) {
  const Owned<WGPUAdapter> adapter = std::move(gpu.adapters().at(index));
  const auto [hardware, type] = describe(gpu, adapter.get());

  std::vector<WGPUFeatureName> features;
  const auto enable = [&](auto feature) {
    const auto name = static_cast<WGPUFeatureName>(feature);
    if (options.default_limits || !gpu.wgpuAdapterHasFeature(adapter.get(), name)) return false;
    features.push_back(name);
    return true;
  };
  has_timestamps = enable(WGPUFeatureName_TimestampQuery);
  const bool has_f16 = enable(WGPUFeatureName_ShaderF16);
  const bool has_subgroups = enable(WGPUNativeFeature_Subgroup);

  WGPULimits limits{};
  gpu.wgpuAdapterGetLimits(adapter.get(), &limits);
  open_device(adapter.get(), features, options.default_limits ? nullptr : &limits);
  gpu.wgpuDeviceGetLimits(device.get(), &limits);

  const auto to_size = [](uint64_t limit) {
    return static_cast<size_t>(std::min<uint64_t>(limit, SIZE_MAX));
  };
  info = {.name = fmt::format("webgpu:{}", index),
          .hardware = hardware,
          .is_software = type == WGPUAdapterType_CPU,
          .max_buffer_bytes = to_size(limits.maxBufferSize),
          .max_binding_bytes = to_size(limits.maxStorageBufferBindingSize),
          .shared_memory_bytes = limits.maxComputeWorkgroupStorageSize,
          .subgroup_size = has_subgroups ? 0 : 1,
          .compute_units =
              type == WGPUAdapterType_DiscreteGPU ? discrete_compute_units : other_compute_units,
          .stores_f16 = has_f16,
          .max_launch_work = Batch::most_work(type == WGPUAdapterType_DiscreteGPU)};
}

void Context::open_device(WGPUAdapter adapter, const std::vector<WGPUFeatureName>& features,
                          const WGPULimits* limits) {
  const auto on_lost = [](const WGPUDevice*, WGPUDeviceLostReason, WGPUStringView message,
                          void* context, void*) {
    static_cast<Context*>(context)->note_failure("the device was lost: " + to_text(message));
  };
  const auto on_error = [](const WGPUDevice*, WGPUErrorType, WGPUStringView message, void* context,
                           void*) {
    static_cast<Context*>(context)->note_failure(to_text(message));
  };
  const WGPUDeviceDescriptor descriptor{
      .requiredFeatureCount = features.size(),
      .requiredFeatures = features.data(),
      .requiredLimits = limits,
      .deviceLostCallbackInfo = {nullptr, WGPUCallbackMode_AllowSpontaneous, on_lost, this},
      .uncapturedErrorCallbackInfo = {nullptr, on_error, this}};

  const auto on_opened = [](WGPURequestDeviceStatus status, WGPUDevice opened,
                            WGPUStringView message, void* self, void* done) {
    auto& context = *static_cast<Context*>(self);
    if (status == WGPURequestDeviceStatus_Success) {
      context.device = {opened, context.gpu.wgpuDeviceRelease};
    } else {
      context.note_failure(to_text(message));
    }
    *static_cast<bool*>(done) = true;
  };
  bool done = false;
  gpu.wgpuAdapterRequestDevice(
      adapter, &descriptor, {nullptr, WGPUCallbackMode_AllowProcessEvents, on_opened, this, &done});
  gpu.wait_until(done);
  check();
  queue = {gpu.wgpuDeviceGetQueue(device.get()), gpu.wgpuQueueRelease};
}

Owned<WGPUBuffer> Context::try_make_buffer(size_t size_bytes, WGPUBufferUsage usage) const {
  // wgpu-native reports a lack of memory as a validation error.
  constexpr std::array filters{WGPUErrorFilter_OutOfMemory, WGPUErrorFilter_Validation};
  for (const auto filter : filters) gpu.wgpuDevicePushErrorScope(device.get(), filter);
  const WGPUBufferDescriptor descriptor{.usage = usage, .size = size_bytes};
  // Releasing alone would leave the memory to a browser's garbage collector.
  Owned<WGPUBuffer> buffer{gpu.wgpuDeviceCreateBuffer(device.get(), &descriptor),
                           [this](WGPUBuffer owned) {
                             gpu.wgpuBufferDestroy(owned);
                             gpu.wgpuBufferRelease(owned);
                           }};
  const auto on_popped = [](WGPUPopErrorScopeStatus, WGPUErrorType type, WGPUStringView, void* made,
                            void* done) {
    if (type != WGPUErrorType_NoError) static_cast<Owned<WGPUBuffer>*>(made)->reset();
    *static_cast<bool*>(done) = true;
  };
  std::array<bool, filters.size()> popped{};
  for (bool& done : popped) {
    gpu.wgpuDevicePopErrorScope(
        device.get(), {nullptr, WGPUCallbackMode_AllowProcessEvents, on_popped, &buffer, &done});
  }
  for (const bool& done : popped) gpu.wait_until(done);
  check();
  return buffer;
}

Owned<WGPUBuffer> Context::make_buffer(size_t size_bytes, WGPUBufferUsage usage) const {
  Owned<WGPUBuffer> buffer = try_make_buffer(size_bytes, usage);
  if (!buffer) throw OutOfMemory(info.name, std::nullopt, size_bytes);
  return buffer;
}

void Context::note_failure(const std::string& message) {
  if (!failure_) failure_ = message;
}

void Context::check() const {
  if (failure_) fail("WebGPU failed: {}", *failure_);
}

}  // namespace ingot::webgpu
