#include <utility>

#include "core/stopwatch.h"
#include "device/backends.h"
#include "device/batch.h"
#include "device/uniforms.h"
#include "device/webgpu/queue.h"
#include "os/host.h"

namespace ingot::webgpu {
namespace {

constexpr WGPUBufferUsage uniform_usage = WGPUBufferUsage_Uniform | WGPUBufferUsage_CopyDst;

WGPUBuffer handle_of(Buffer& buffer) { return static_cast<WebGpuBuffer&>(buffer).handle.get(); }

/// The dispatches of one submission, and the uniforms that they read.
struct Submission {
  explicit Submission(const Context& context)
      : uniforms(context.make_buffer(Batch::max_launches * uniform_bytes, uniform_usage)),
        batch(context.info) {}

  void add(const Launch& launch, Pipelines& pipelines) {
    dispatches.push_back(pipelines.prepare(launch, uniforms.get(), dispatches.size()));
    values.resize(dispatches.size() * uniform_bytes);
    pack_uniforms(launch, &KernelParameter::wgsl_offset, std::span(values).last(uniform_bytes));
    batch.add(launch);
  }

  Owned<WGPUBuffer> uniforms;
  std::vector<std::byte> values;
  std::vector<Dispatch> dispatches;
  Batch batch;
};

class WebGpuBackend final : public Backend {
 public:
  WebGpuBackend(int index, const DeviceOptions& options) : context_(index, options) {}
  ~WebGpuBackend() override { try_synchronize(); }

  const DeviceInfo& info() const override { return context_.info; }

  std::optional<size_t> free_bytes() override {
#ifndef __EMSCRIPTEN__
    if (info().is_software) return os::available_bytes();
#endif
    return std::nullopt;
  }

  std::unique_ptr<Buffer> allocate(size_t size_bytes) override {
    auto buffer = std::make_unique<WebGpuBuffer>();
    buffer->size_bytes = (size_bytes + 3) / 4 * 4;
    buffer->handle = context_.try_make_buffer(buffer->size_bytes, WGPUBufferUsage_Storage |
                                                                      WGPUBufferUsage_CopySrc |
                                                                      WGPUBufferUsage_CopyDst);
    return buffer->handle ? std::move(buffer) : nullptr;
  }

  // A write runs ahead of whatever has not been submitted, hence the flush.
  void write(Buffer& buffer, size_t offset_bytes, std::span<const std::byte> bytes) override {
    flush();
    queue_.write(handle_of(buffer), offset_bytes, bytes);
  }

  void read(Buffer& buffer, size_t offset_bytes, std::span<std::byte> bytes) override {
    flush();
    queue_.read(handle_of(buffer), offset_bytes, bytes);
  }

  Reading start_reading(Buffer& buffer, size_t offset_bytes, size_t size_bytes) override {
#ifndef __EMSCRIPTEN__
    // `finish_copy` spins, which would slow a driver that needs the same cores.
    if (info().is_software) return Backend::start_reading(buffer, offset_bytes, size_bytes);
#endif
    flush();
    return queue_.start_reading(handle_of(buffer), offset_bytes, size_bytes);
  }

  void launch(const Launch& launch) override {
    eager_.add(launch, pipelines_);
    if (eager_.batch.is_full()) flush();
  }

  // WebGPU cannot submit commands twice, so only the bind groups and uniforms are kept. The device
  // runs one submission while the next is encoded.
  std::unique_ptr<Recording> record(std::span<const Launch> launches) override {
    return std::make_unique<WebGpuRecording>(*this, prepare(launches));
  }

  std::vector<double> time(std::span<const Launch> launches) override {
    const std::vector<Submission> submissions = prepare(launches);
    synchronize();
    std::vector<double> seconds;
    for (const Submission& submission : submissions) {
      if (context_.has_timestamps) {
        time_on_device(submission.dispatches, seconds);
        continue;
      }
      for (const Dispatch& dispatch : submission.dispatches) {
        const Stopwatch stopwatch;
        queue_.submit({&dispatch, 1});
        queue_.wait();
        seconds.push_back(stopwatch.seconds());
      }
    }
    return seconds;
  }

  void synchronize() override {
    flush();
    queue_.wait();
  }

 private:
  struct WebGpuRecording final : Recording {
    WebGpuRecording(WebGpuBackend& owner, std::vector<Submission> prepared)
        : backend(owner), submissions(std::move(prepared)) {}

    void replay() override {
      backend.flush();
      for (const Submission& submission : submissions) backend.queue_.submit(submission.dispatches);
    }

    WebGpuBackend& backend;
    std::vector<Submission> submissions;
  };

  std::vector<Submission> prepare(std::span<const Launch> launches) {
    std::vector<Submission> submissions;
    for (const Launch& launch : launches) {
      if (submissions.empty() || submissions.back().batch.is_full())
        submissions.emplace_back(context_);
      submissions.back().add(launch, pipelines_);
    }
    for (const Submission& each : submissions) queue_.write(each.uniforms.get(), 0, each.values);
    // The writes must have left before a recording that is never replayed destroys their buffers.
    queue_.wait();
    return submissions;
  }

  void time_on_device(std::span<const Dispatch> dispatches, std::vector<double>& seconds) {
    const Api& gpu = context_.gpu;
    std::vector<uint64_t> ticks(2 * dispatches.size());
    const WGPUQuerySetDescriptor descriptor{.type = WGPUQueryType_Timestamp,
                                            .count = static_cast<uint32_t>(ticks.size())};
    const Owned<WGPUQuerySet> timestamps{
        gpu.wgpuDeviceCreateQuerySet(context_.device.get(), &descriptor), gpu.wgpuQuerySetRelease};
    const Owned<WGPUBuffer> resolved = context_.make_buffer(
        ticks.size() * sizeof(uint64_t), WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc);
    queue_.submit(dispatches, timestamps.get(), resolved.get());
    queue_.read(resolved.get(), 0, std::as_writable_bytes(std::span(ticks)));

    const double tick_seconds = gpu.wgpuQueueGetTimestampPeriod(context_.queue.get()) * 1e-9;
    for (size_t i = 0; i < ticks.size(); i += 2) {
      seconds.push_back(static_cast<double>(ticks[i + 1] - ticks[i]) * tick_seconds);
    }
  }

  void flush() {
    if (eager_.dispatches.empty()) return;
    const std::vector<Dispatch> dispatches = std::exchange(eager_.dispatches, {});
    eager_.batch = Batch(info());
    queue_.write(eager_.uniforms.get(), 0, eager_.values);
    queue_.submit(dispatches);
  }

  Context context_;
  Pipelines pipelines_{context_};
  Queue queue_{context_};
  Submission eager_{context_};
};

}  // namespace
}  // namespace ingot::webgpu

namespace ingot {

int count_webgpu_devices() { return static_cast<int>(webgpu::Instance().adapters().size()); }

std::unique_ptr<Backend> open_webgpu(int index, const DeviceOptions& options) {
  return std::make_unique<webgpu::WebGpuBackend>(index, options);
}

}  // namespace ingot
