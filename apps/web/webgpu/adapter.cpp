// Finds the adapter, and opens a device on it.

#include "webgpu/errors.h"

using namespace ingot::web;
using ingot::webgpu::to_view;

namespace {

std::string feature_name(WGPUFeatureName feature) {
  if (feature == WGPUFeatureName_TimestampQuery) return "timestamp-query";
  if (feature == WGPUFeatureName_ShaderF16) return "shader-f16";
  return feature == static_cast<WGPUFeatureName>(WGPUNativeFeature_Subgroup) ? "subgroups" : "";
}

/// Visits the limits that are worth raising for compute kernels.
void for_each_limit(auto& limits, const auto& visit) {
  visit("maxBufferSize", limits.maxBufferSize);
  visit("maxStorageBufferBindingSize", limits.maxStorageBufferBindingSize);
  visit("maxStorageBuffersPerShaderStage", limits.maxStorageBuffersPerShaderStage);
  visit("maxComputeWorkgroupStorageSize", limits.maxComputeWorkgroupStorageSize);
  visit("maxComputeInvocationsPerWorkgroup", limits.maxComputeInvocationsPerWorkgroup);
  visit("maxComputeWorkgroupSizeX", limits.maxComputeWorkgroupSizeX);
}

WGPUStatus read_limits(const Object& owner, WGPULimits& limits) {
  for_each_limit(limits, [&]<typename Limit>(const char* name, Limit& limit) {
    limit = static_cast<Limit>(owner.js["limits"][name].as<double>());
  });
  return WGPUStatus_Success;
}

/// Browsers leave some of these empty, to tell sites less about the machine.
std::string readable_name(const Value& info) {
  if (!!info["description"]) return info["description"].as<std::string>();
  std::string name;
  for (const char* part : {"vendor", "architecture"}) {
    if (!!info[part]) name.append(name.empty() ? "" : " ").append(info[part].as<std::string>());
  }
  return name.empty() ? "an unnamed GPU" : name;
}

}  // namespace

WGPUInstance wgpuCreateInstance(const WGPUInstanceDescriptor* /*descriptor*/) {
  const Value gpu = Value::global("navigator")["gpu"];
  return !gpu ? nullptr : new WGPUInstanceImpl{{{gpu}, std::make_shared<Events>()}};
}

void wgpuInstanceProcessEvents(WGPUInstance instance) { instance->events->run_oldest(); }

// A browser offers one adapter, which makes only one device, so none is handed out twice.
size_t wgpuInstanceEnumerateAdapters(WGPUInstance instance,
                                     const WGPUInstanceEnumerateAdapterOptions* /*options*/,
                                     WGPUAdapter* adapters) {
  Value& adapter = instance->counted_adapter;
  if (!adapter) {
    const Value options = object({{"powerPreference", "high-performance"}});
    adapter = Promise(instance->js.call<Value>("requestAdapter", options)).wait().value;
  }
  if (!adapter) return 0;
  if (adapters != nullptr) {
    adapters[0] =
        new WGPUAdapterImpl{{{adapter}, instance->events}, readable_name(adapter["info"])};
    adapter = Value::null();
  }
  return 1;
}

WGPUStatus wgpuAdapterGetInfo(WGPUAdapter adapter, WGPUAdapterInfo* info) {
  const bool is_software = adapter->js["info"]["isFallbackAdapter"].isTrue() ||
                           adapter->js["info"]["architecture"] == Value("swiftshader");
  *info = {.device = to_view(adapter->name),
           .backendType = WGPUBackendType_WebGPU,
           .adapterType = is_software ? WGPUAdapterType_CPU : WGPUAdapterType_Unknown};
  return WGPUStatus_Success;
}

// The name belongs to the adapter.
void wgpuAdapterInfoFreeMembers(WGPUAdapterInfo /*info*/) {}

WGPUBool wgpuAdapterHasFeature(WGPUAdapter adapter, WGPUFeatureName feature) {
  return adapter->js["features"].call<bool>("has", feature_name(feature));
}

WGPUStatus wgpuAdapterGetLimits(WGPUAdapter adapter, WGPULimits* limits) {
  return read_limits(*adapter, *limits);
}

WGPUStatus wgpuDeviceGetLimits(WGPUDevice device, WGPULimits* limits) {
  return read_limits(*device, *limits);
}

WGPUFuture wgpuAdapterRequestDevice(WGPUAdapter adapter, const WGPUDeviceDescriptor* descriptor,
                                    WGPURequestDeviceCallbackInfo then) {
  Value limits = Value::object();
  if (descriptor->requiredLimits != nullptr) {
    for_each_limit(*descriptor->requiredLimits,
                   [&](const char* name, double limit) { limits.set(name, limit); });
  }
  const std::span features(descriptor->requiredFeatures, descriptor->requiredFeatureCount);
  const Value request = adapter->js.call<Value>(
      "requestDevice",
      object({{"requiredFeatures", array(features, feature_name)}, {"requiredLimits", limits}}));

  const auto on_settled = [then, events = adapter->events,
                           on_lost = descriptor->deviceLostCallbackInfo,
                           on_error =
                               descriptor->uncapturedErrorCallbackInfo](const Outcome& made) {
    WGPUDevice device = nullptr;
    if (made.fulfilled) {
      device = new WGPUDeviceImpl{{{made.value}, events}, on_lost, on_error};
      start_catching_errors(*device);
    }
    then.callback(made.fulfilled ? WGPURequestDeviceStatus_Success : WGPURequestDeviceStatus_Error,
                  device, to_view(made.error), then.userdata1, then.userdata2);
  };
  return adapter->events->add(request, on_settled);
}

void wgpuInstanceRelease(WGPUInstance instance) { delete instance; }
void wgpuAdapterRelease(WGPUAdapter adapter) { delete adapter; }

void wgpuDeviceRelease(WGPUDevice device) {
  device->js.call<void>("destroy");
  delete device;
}
