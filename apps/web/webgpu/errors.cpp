// Waits for the device, and reports what went wrong meanwhile.

#include "webgpu/errors.h"

#include <array>

using namespace ingot::web;
using ingot::webgpu::to_view;

namespace {

struct ErrorKind {
  WGPUErrorFilter filter;
  WGPUErrorType type;
  const char* filter_name;
  const char* class_name;
};

constexpr std::array<ErrorKind, 3> error_kinds{{
    {WGPUErrorFilter_Internal, WGPUErrorType_Internal, "internal", "GPUInternalError"},
    {WGPUErrorFilter_Validation, WGPUErrorType_Validation, "validation", "GPUValidationError"},
    {WGPUErrorFilter_OutOfMemory, WGPUErrorType_OutOfMemory, "out-of-memory",
     "GPUOutOfMemoryError"},
}};

struct ScopeResult {
  explicit ScopeResult(const Outcome& popped) : message(popped.error) {
    if (popped.fulfilled && popped.value.isNull()) type = WGPUErrorType_NoError;
    for (const ErrorKind& kind : error_kinds) {
      if (type != WGPUErrorType_Unknown) break;
      if (!popped.value.instanceof(Value::global(kind.class_name))) continue;
      type = kind.type;
      message = popped.value["message"].as<std::string>();
    }
  }

  WGPUErrorType type = WGPUErrorType_Unknown;
  std::string message;
};

void report_loss(WGPUDevice device) {
  // Of promises that have both settled, a race takes the first.
  const Value racers = Value::global("Array").call<Value>("of", device->js["lost"], Value::null());
  const Value loss = Value::global("Promise").call<Value>("race", racers).await();
  if (loss.isNull()) return;
  const WGPUDeviceLostCallbackInfo& then = device->on_lost;
  then.callback(&device, WGPUDeviceLostReason_Unknown, to_view(loss["message"].as<std::string>()),
                then.userdata1, then.userdata2);
}

}  // namespace

void ingot::web::start_catching_errors(const WGPUDeviceImpl& device) {
  for (const ErrorKind& kind : error_kinds) {
    device.js.call<void>("pushErrorScope", Value(kind.filter_name));
  }
}

void wgpuDevicePushErrorScope(WGPUDevice device, WGPUErrorFilter filter) {
  for (const ErrorKind& kind : error_kinds) {
    if (kind.filter == filter) device->js.call<void>("pushErrorScope", Value(kind.filter_name));
  }
}

WGPUFuture wgpuDevicePopErrorScope(WGPUDevice device, WGPUPopErrorScopeCallbackInfo then) {
  return device->events->add(
      device->js.call<Value>("popErrorScope"), [then](const Outcome& popped) {
        const ScopeResult result(popped);
        then.callback(WGPUPopErrorScopeStatus_Success, result.type, to_view(result.message),
                      then.userdata1, then.userdata2);
      });
}

WGPUBool wgpuDevicePoll(WGPUDevice device, WGPUBool wait, const WGPUSubmissionIndex* /*index*/) {
  if (!wait) return false;
  // Everything is asked before anything is waited for, which makes it one round trip.
  std::vector<Promise> scopes;
  while (scopes.size() < error_kinds.size()) {
    scopes.emplace_back(device->js.call<Value>("popErrorScope"));
  }
  start_catching_errors(*device);
  const Outcome work = Promise(device->js["queue"].call<Value>("onSubmittedWorkDone")).wait();
  report_loss(device);

  const auto report = [&, &then = device->on_error](WGPUErrorType type,
                                                    const std::string& message) {
    then.callback(&device, type, to_view(message), then.userdata1, then.userdata2);
  };
  for (const Promise& scope : scopes) {
    const ScopeResult result(scope.wait());
    if (result.type != WGPUErrorType_NoError) report(result.type, result.message);
  }
  if (!work.fulfilled) report(WGPUErrorType_Unknown, work.error);
  return true;
}
