#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "device/webgpu/api.h"
#include "runtime/javascript.h"

// This folder implements the functions of device/webgpu/api.h on a browser's `navigator.gpu`, as
// far as the device uses them. Each handle of webgpu.h points to one of the structs below.

namespace ingot::web {

/// The callbacks of one instance, each waiting for its promise.
class Events {
 public:
  WGPUFuture add(const Value& promise, std::function<void(const Outcome&)> callback) {
    pending_.emplace_back(Promise(promise), std::move(callback));
    return {};
  }

  void run_oldest() {
    if (pending_.empty()) return;
    const auto [promise, callback] = std::move(pending_.front());
    pending_.pop_front();
    callback(promise.wait());
  }

 private:
  std::deque<std::pair<Promise, std::function<void(const Outcome&)>>> pending_;
};

struct Object {
  Value js;
};

struct ObjectWithEvents : Object {
  std::shared_ptr<Events> events;
};

}  // namespace ingot::web

struct WGPUInstanceImpl : ingot::web::ObjectWithEvents {
  /// Requested when the adapters were counted, and kept for the call that takes them.
  ingot::web::Value counted_adapter = ingot::web::Value::null();
};

struct WGPUAdapterImpl : ingot::web::ObjectWithEvents {
  std::string name;
};

struct WGPUDeviceImpl : ingot::web::ObjectWithEvents {
  WGPUDeviceLostCallbackInfo on_lost;
  WGPUUncapturedErrorCallbackInfo on_error;
};

struct WGPUBufferImpl : ingot::web::ObjectWithEvents {
  std::vector<uint8_t> mapped;  ///< A copy, as a mapping lies outside this program's memory.
};

struct WGPUBindGroupImpl : ingot::web::Object {};
struct WGPUBindGroupLayoutImpl : ingot::web::Object {};
struct WGPUCommandBufferImpl : ingot::web::Object {};
struct WGPUCommandEncoderImpl : ingot::web::Object {};
struct WGPUComputePassEncoderImpl : ingot::web::Object {};
struct WGPUComputePipelineImpl : ingot::web::Object {};
struct WGPUPipelineLayoutImpl : ingot::web::Object {};
struct WGPUQuerySetImpl : ingot::web::Object {};
struct WGPUQueueImpl : ingot::web::Object {};
struct WGPUShaderModuleImpl : ingot::web::Object {};
