#include "device/cuda/cuda_context.h"

#include <utility>

namespace ingot::cuda {

Context::Context(int index) {
  CUdevice device = 0;
  driver.check(driver.cuDeviceGet(&device, index), "find the device");
  info = describe(driver, device, index);
  require_code_for(driver, info);
  CUcontext context = nullptr;
  driver.check(driver.cuDevicePrimaryCtxRetain(&context, device), "open the device");
  context_ = {context, [this, device](CUcontext) { driver.cuDevicePrimaryCtxRelease(device); }};
  make_current();
  stream_ = make_stream();
  copy_stream_ = make_stream();
}

void Context::make_current() const {
  driver.check(driver.cuCtxSetCurrent(context_.get()), "use the device");
}

CUstream Context::use_stream() const {
  make_current();
  return static_cast<CUstream>(borrowed_stream_.value_or(stream_.get()));
}

std::optional<void*> Context::swap_stream(std::optional<void*> stream) {
  return std::exchange(borrowed_stream_, stream);
}

Owned<CUstream> Context::make_stream() const {
  CUstream stream = nullptr;
  driver.check(driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  return own(stream, driver.cuStreamDestroy);
}

Owned<CUevent> Context::make_event(unsigned flags) const {
  CUevent event = nullptr;
  driver.check(driver.cuEventCreate(&event, flags), "create an event");
  return own(event, driver.cuEventDestroy);
}

void Context::mark(CUevent event, CUstream stream, unsigned flags) const {
  driver.check(driver.cuEventRecordWithFlags(event, stream, flags), "record an event");
}

void Context::wait_for(CUevent event, CUstream stream) const {
  driver.check(driver.cuStreamWaitEvent(stream, event, 0), "wait for an event");
}

void Context::synchronize(CUevent event) const {
  driver.check(driver.cuEventSynchronize(event), "finish its work");
}

void Context::try_synchronize() const noexcept {
  driver.cuCtxSetCurrent(context_.get());
  driver.cuStreamSynchronize(static_cast<CUstream>(borrowed_stream_.value_or(stream_.get())));
}

Owned<CUgraphExec> Context::capture(const std::function<void()>& work) {
  // Relaxed, because kernels are loaded on their first launch, which may be in here.
  driver.check(driver.cuStreamBeginCapture(use_stream(), CU_STREAM_CAPTURE_MODE_RELAXED),
               "start a capture");
  std::exception_ptr failure;
  is_capturing_ = true;
  try {
    work();
    for (CUevent event : open_copies_) wait_for(event, use_stream());
  } catch (...) {
    failure = std::current_exception();
  }
  is_capturing_ = false;
  open_copies_.clear();
  CUgraph captured = nullptr;
  const CUresult ended = driver.cuStreamEndCapture(use_stream(), &captured);
  const Owned<CUgraph> graph = own(captured, driver.cuGraphDestroy);
  if (failure) std::rethrow_exception(failure);
  driver.check(ended, "end a capture");

  CUgraphExec executable = nullptr;
  driver.check(driver.cuGraphInstantiateWithFlags(&executable, captured, 0), "build a graph");
  Owned<CUgraphExec> owned = own(executable, driver.cuGraphExecDestroy);
  driver.check(driver.cuGraphUpload(executable, use_stream()), "upload a graph");
  return owned;
}

void Context::start_copy(CUevent end, const std::function<CUresult(CUstream)>& start) {
  CUstream kernels = use_stream();
  if (!is_capturing_) return driver.check(start(kernels), "copy a tensor");
  CUstream beside = copy_stream_.get();
  mark(end, kernels);
  wait_for(end, beside);
  driver.check(start(beside), "copy a tensor");
  mark(end, beside);
  open_copies_.insert(end);
}

void Context::finish_copy(CUevent end) {
  if (open_copies_.erase(end) > 0) wait_for(end, use_stream());
}

}  // namespace ingot::cuda
