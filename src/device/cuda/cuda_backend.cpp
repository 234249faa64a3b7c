#include "device/cuda/cuda_backend.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <cstring>
#include <list>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/error.h"
#include "device/backends.h"
#include "device/cpu/thread_pool.h"
#include "device/cuda/cuda_driver.h"
#include "device/spares.h"
#include "device/transit.h"

namespace ingot::cuda {
namespace {

// A long write goes through pinned memory, which several threads fill: one alone, with its page
// faults, reaches a fraction of the bus's speed.
constexpr size_t least_staged_bytes = size_t{2} << 20;
constexpr size_t staging_bytes = size_t{16} << 20;
constexpr size_t copied_piece_bytes = size_t{256} << 10;
constexpr unsigned most_copiers = 12;

struct CudaBuffer final : Buffer {
  void* address() override { return memory.get(); }

  Owned<void*> memory;
};

CUdeviceptr address_of(Buffer& buffer) { return std::bit_cast<CUdeviceptr>(buffer.address()); }

class CudaBackend final : public Backend, public Pinning {
 public:
  explicit CudaBackend(int index) {
    CUdevice device = 0;
    driver_.check(driver_.cuDeviceGet(&device, index), "find the device");
    info_ = describe(driver_, device, index);
    require_code_for(driver_, info_);
    CUcontext context = nullptr;
    driver_.check(driver_.cuDevicePrimaryCtxRetain(&context, device), "open the device");
    context_ = {context, [this, device](CUcontext) { driver_.cuDevicePrimaryCtxRelease(device); }};
    make_current();
    stream_ = make_stream();
    copy_stream_ = make_stream();
  }

  const DeviceInfo& info() const override { return info_; }

  std::optional<size_t> free_bytes() override {
    make_current();
    size_t free = 0;
    size_t total = 0;
    driver_.check(driver_.cuMemGetInfo(&free, &total), "measure free memory");
    return free;
  }

  std::unique_ptr<Buffer> allocate(size_t size_bytes) override {
    make_current();
    CUdeviceptr address = 0;
    const CUresult result = driver_.cuMemAlloc(&address, size_bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    driver_.check(result, "allocate memory");
    auto buffer = std::make_unique<CudaBuffer>();
    buffer->memory =
        own(std::bit_cast<void*>(address), [this, address](void*) { driver_.cuMemFree(address); });
    return buffer;
  }

  std::unique_ptr<Buffer> borrow(void* address) override {
    auto buffer = std::make_unique<CudaBuffer>();
    buffer->memory = {address, [](void*) {}};
    return buffer;
  }

  std::optional<void*> swap_stream(std::optional<void*> stream) override {
    return std::exchange(borrowed_stream_, stream);
  }

  // The driver has staged pageable memory by the time an asynchronous copy from it returns.
  void write(Buffer& buffer, size_t offset_bytes, std::span<const std::byte> bytes) override {
    for (size_t count = 0; bytes.size() >= least_staged_bytes; offset_bytes += count) {
      count = std::min(bytes.size(), staging_bytes);
      write_staged(address_of(buffer) + offset_bytes, bytes.first(count));
      bytes = bytes.subspan(count);
    }
    if (bytes.empty()) return;
    driver_.check(driver_.cuMemcpyHtoDAsync(address_of(buffer) + offset_bytes, bytes.data(),
                                            bytes.size(), use_stream()),
                  "copy to the device");
  }

  void read(Buffer& buffer, size_t offset_bytes, std::span<std::byte> bytes) override {
    driver_.check(driver_.cuMemcpyDtoHAsync(bytes.data(), address_of(buffer) + offset_bytes,
                                            bytes.size(), use_stream()),
                  "copy from the device");
    synchronize();
  }

  Reading start_reading(Buffer& buffer, size_t offset_bytes, size_t size_bytes) override {
    CUstream stream = use_stream();
    const auto landing =
        landings_.lend(size_bytes, [&](size_t size) { return make_landing(size); });
    driver_.check(driver_.cuMemcpyDtoHAsync(landing->memory.get(),
                                            address_of(buffer) + offset_bytes, size_bytes, stream),
                  "copy from the device");
    driver_.check(driver_.cuEventRecordWithFlags(landing->arrival.get(), stream, 0),
                  "record an event");
    return [this, landing, size_bytes] {
      driver_.check(driver_.cuEventSynchronize(landing->arrival.get()), "finish its work");
      const auto* bytes = static_cast<const std::byte*>(landing->memory.get());
      return std::vector(bytes, bytes + size_bytes);
    };
  }

  std::unique_ptr<Transit> pin(size_t size_bytes) override {
    make_current();
    return std::make_unique<PinnedTransit>(*this, size_bytes);
  }

  std::unique_ptr<Shelf> make_shelf(size_t size_bytes) override {
    make_current();
    return std::make_unique<PinnedShelf>(*this, size_bytes);
  }
  bool records_shelves() const override { return true; }

  void launch(const Launch& launch) override {
    if (launch.call) return launch.call(*this);
    CUstream stream = use_stream();
    std::vector<void*> addresses(launch.arguments.size());
    std::list<CUtensorMap> maps;
    std::vector<void*> parameters;
    for (const auto& [kind, value, binding] : launch.arguments) {
      void*& address = addresses[parameters.size()] = device_address(binding);
      parameters.push_back(kind == Argument::Kind::value ? const_cast<std::byte*>(value.data())
                                                         : static_cast<void*>(&address));
      if (kind == Argument::Kind::tiles)
        parameters.back() = &maps.emplace_back(tensor_map(driver_, address, value));
    }
    const Grid grid = fold_grid(launch.group_count);
    std::vector<CUlaunchAttribute> attributes;
    if (launch.cluster_size > 1) {
      attributes.push_back({.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION});
      attributes.back().value.clusterDim = {launch.cluster_size, 1, 1};
    }
    if (launch.starts_early && info_.cuda_capability >= 90) {
      attributes.push_back({.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION});
      attributes.back().value.programmaticStreamSerializationAllowed = 1;
    }
    CUfunction function = function_of(*launch.kernel);
    // Never lowered, as a graph may hold a launch that needs more.
    if (uint32_t& allowed = allowed_shared_bytes_[function]; launch.shared_bytes > allowed) {
      allowed = launch.shared_bytes;
      driver_.check(
          driver_.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                     static_cast<int>(allowed)),
          "give a kernel its shared memory");
    }
    const CUlaunchConfig config{.gridDimX = grid.x,
                                .gridDimY = grid.y,
                                .gridDimZ = 1,
                                .blockDimX = launch.kernel->thread_count,
                                .blockDimY = 1,
                                .blockDimZ = 1,
                                .sharedMemBytes = launch.shared_bytes,
                                .hStream = stream,
                                .attrs = attributes.data(),
                                .numAttrs = static_cast<unsigned>(attributes.size())};
    driver_.check(driver_.cuLaunchKernelEx(&config, function, parameters.data(), nullptr),
                  "launch a kernel");
  }

  std::unique_ptr<Recording> record(std::span<const Launch> launches) override {
    return capture([&] {
      for (const Launch& recorded : launches) launch(recorded);
    });
  }

  // Within a graph, so that the host's time to queue a launch is not counted.
  std::vector<double> time(std::span<const Launch> launches) override {
    std::vector<Owned<CUevent>> events;
    const auto mark = [&] {
      events.push_back(make_event(CU_EVENT_DEFAULT));
      driver_.check(driver_.cuEventRecordWithFlags(events.back().get(), use_stream(),
                                                   CU_EVENT_RECORD_EXTERNAL),
                    "record an event");
    };
    const std::unique_ptr<Recording> graph = capture([&] {
      mark();
      for (const Launch& timed : launches) {
        launch(timed);
        mark();
      }
    });
    graph->replay();
    synchronize();
    std::vector<double> seconds;
    for (size_t i = 0; i < launches.size(); ++i) {
      float milliseconds = 0;
      driver_.check(driver_.cuEventElapsedTime(&milliseconds, events[i].get(), events[i + 1].get()),
                    "time a kernel");
      seconds.push_back(milliseconds * 1e-3);
    }
    return seconds;
  }

  void synchronize() override {
    driver_.check(driver_.cuStreamSynchronize(use_stream()), "finish its work");
  }

  CUstream use_stream() {
    make_current();
    return static_cast<CUstream>(borrowed_stream_.value_or(stream_.get()));
  }

 private:
  struct CudaRecording final : Recording {
    CudaRecording(CudaBackend& owner, Owned<CUgraphExec> executable)
        : backend(owner), graph(std::move(executable)) {}

    void replay() override {
      const Driver& driver = backend.driver_;
      driver.check(driver.cuGraphLaunch(graph.get(), backend.use_stream()), "replay a graph");
    }

    CudaBackend& backend;
    Owned<CUgraphExec> graph;
  };

  /// Pinned memory, and the end of the latest copy to it or from it.
  struct Landing {
    Owned<void*> memory;
    Owned<CUevent> arrival = nullptr;
  };

  /// Downloads have a stream of their own.
  class PinnedTransit final : public Transit {
   public:
    PinnedTransit(CudaBackend& backend, size_t size_bytes)
        : backend_(backend),
          landing_(backend.make_landing(size_bytes)),
          size_bytes_(size_bytes),
          stream_(backend.make_stream()) {}
    ~PinnedTransit() override { backend_.driver_.cuEventSynchronize(landing_->arrival.get()); }

    std::span<std::byte> bytes() override {
      return {static_cast<std::byte*>(landing_->memory.get()), size_bytes_};
    }

    void start_upload(const Binding& destination) override {
      const Driver& driver = backend_.driver_;
      CUstream stream = backend_.use_stream();
      driver.check(
          driver.cuMemcpyHtoDAsync(address_of(destination.buffer()) + destination.offset_bytes,
                                   landing_->memory.get(), destination.size_bytes, stream),
          "copy to the device");
      mark(stream);
    }

    void start_download(const Binding& source) override {
      const Driver& driver = backend_.driver_;
      mark(backend_.use_stream());
      backend_.wait_for(landing_->arrival.get(), stream_.get());
      driver.check(driver.cuMemcpyDtoHAsync(landing_->memory.get(),
                                            address_of(source.buffer()) + source.offset_bytes,
                                            source.size_bytes, stream_.get()),
                   "copy from the device");
      mark(stream_.get());
    }

    void wait() override {
      backend_.make_current();
      backend_.driver_.check(backend_.driver_.cuEventSynchronize(landing_->arrival.get()),
                             "finish its work");
    }

   private:
    void mark(CUstream stream) const {
      backend_.driver_.check(
          backend_.driver_.cuEventRecordWithFlags(landing_->arrival.get(), stream, 0),
          "record an event");
    }

    CudaBackend& backend_;
    std::unique_ptr<Landing> landing_;
    size_t size_bytes_;
    Owned<CUstream> stream_;
  };

  /// In a recording, its copies go on a stream beside the kernels.
  class PinnedShelf final : public Shelf {
   public:
    PinnedShelf(CudaBackend& backend, size_t size_bytes)
        : backend_(backend), landing_(backend.make_landing(size_bytes)), size_bytes_(size_bytes) {}
    ~PinnedShelf() override { backend_.try_synchronize(); }

    void start_saving(const Binding& source) override {
      copy([&](CUstream stream) {
        return backend_.driver_.cuMemcpyDtoHAsync(landing_->memory.get(),
                                                  address_of(source.buffer()) + source.offset_bytes,
                                                  source.size_bytes, stream);
      });
    }

    void start_restoring(const Binding& destination) override {
      copy([&](CUstream stream) {
        return backend_.driver_.cuMemcpyHtoDAsync(
            address_of(destination.buffer()) + destination.offset_bytes, landing_->memory.get(),
            destination.size_bytes, stream);
      });
    }

    void finish() override {
      if (backend_.open_copies_.erase(landing_->arrival.get()) > 0)
        backend_.wait_for(landing_->arrival.get(), backend_.use_stream());
    }

    std::span<std::byte> bytes() override {
      return {static_cast<std::byte*>(landing_->memory.get()), size_bytes_};
    }

   private:
    void copy(const std::function<CUresult(CUstream)>& start) {
      const Driver& driver = backend_.driver_;
      CUstream own = backend_.use_stream();
      if (!backend_.is_recording_) return driver.check(start(own), "copy a tensor");
      CUstream beside = backend_.copy_stream_.get();
      CUevent event = landing_->arrival.get();
      driver.check(driver.cuEventRecordWithFlags(event, own, 0), "record an event");
      backend_.wait_for(event, beside);
      driver.check(start(beside), "copy a tensor");
      driver.check(driver.cuEventRecordWithFlags(event, beside, 0), "record an event");
      backend_.open_copies_.insert(event);
    }

    CudaBackend& backend_;
    std::unique_ptr<Landing> landing_;
    size_t size_bytes_;
  };

  void wait_for(CUevent event, CUstream stream) const {
    driver_.check(driver_.cuStreamWaitEvent(stream, event, 0), "wait for an event");
  }

  Owned<CUstream> make_stream() {
    CUstream stream = nullptr;
    driver_.check(driver_.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
    return own(stream, driver_.cuStreamDestroy);
  }

  std::unique_ptr<Landing> make_landing(size_t size_bytes) {
    void* memory = nullptr;
    driver_.check(driver_.cuMemAllocHost(&memory, size_bytes), "pin host memory");
    auto made = std::make_unique<Landing>(own(memory, driver_.cuMemFreeHost));
    made->arrival = make_event(CU_EVENT_DISABLE_TIMING);
    return made;
  }

  void write_staged(CUdeviceptr address, std::span<const std::byte> bytes) {
    CUstream stream = use_stream();
    if (!copiers_)
      copiers_.emplace(std::clamp(std::thread::hardware_concurrency(), 1U, most_copiers));
    std::swap(stagings_[0], stagings_[1]);
    if (!stagings_[0]) stagings_[0] = make_landing(staging_bytes);
    const auto& [memory, departure] = *stagings_[0];
    driver_.check(driver_.cuEventSynchronize(departure.get()), "finish its work");
    auto* staged = static_cast<std::byte*>(memory.get());
    copiers_->for_each((bytes.size() - 1) / copied_piece_bytes + 1, 1, [&](size_t piece, Scratch&) {
      const size_t first = piece * copied_piece_bytes;
      std::memcpy(staged + first, &bytes[first],
                  std::min(bytes.size() - first, copied_piece_bytes));
    });
    driver_.check(driver_.cuMemcpyHtoDAsync(address, staged, bytes.size(), stream),
                  "copy to the device");
    driver_.check(driver_.cuEventRecordWithFlags(departure.get(), stream, 0), "record an event");
  }

  Owned<CUevent> make_event(unsigned flags) {
    CUevent event = nullptr;
    driver_.check(driver_.cuEventCreate(&event, flags), "create an event");
    return own(event, driver_.cuEventDestroy);
  }

  void make_current() { driver_.check(driver_.cuCtxSetCurrent(context_.get()), "use the device"); }

  template <typename Handle, typename Destroy>
  Owned<Handle> own(Handle handle, Destroy destroy) {
    return {handle, [this, destroy](Handle owned) {
              driver_.cuCtxSetCurrent(context_.get());
              destroy(owned);
            }};
  }

  /// The driver compiles PTX on first use and keeps the result in its own cache on disk.
  CUfunction function_of(const Kernel& kernel) {
    CUfunction& function = functions_[&kernel];
    if (function != nullptr) return function;
    if (kernel.cuda.empty()) fail("{} has no CUDA version", kernel.entry_point);
    Owned<CUmodule>& module = modules_[kernel.cuda.data()];
    if (!module) {
      CUmodule loaded = nullptr;
      driver_.check(driver_.cuModuleLoadData(&loaded, kernel.cuda.data()), "compile a kernel");
      module = own(loaded, driver_.cuModuleUnload);
    }
    const std::string name(kernel.entry_point);
    driver_.check(driver_.cuModuleGetFunction(&function, module.get(), name.c_str()),
                  "find a kernel");
    if (info_.max_cluster_size > 8) {
      driver_.check(driver_.cuFuncSetAttribute(
                        function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
                    "allow large clusters");
    }
    return function;
  }

  std::unique_ptr<Recording> capture(const std::function<void()>& work) {
    // Relaxed, because kernels are loaded on their first launch, which may be in here.
    driver_.check(driver_.cuStreamBeginCapture(use_stream(), CU_STREAM_CAPTURE_MODE_RELAXED),
                  "start a capture");
    std::exception_ptr failure;
    is_recording_ = true;
    try {
      work();
      for (CUevent event : open_copies_) wait_for(event, use_stream());
    } catch (...) {
      failure = std::current_exception();
    }
    is_recording_ = false;
    open_copies_.clear();
    CUgraph captured = nullptr;
    const CUresult ended = driver_.cuStreamEndCapture(use_stream(), &captured);
    const Owned<CUgraph> graph = own(captured, driver_.cuGraphDestroy);
    if (failure) std::rethrow_exception(failure);
    driver_.check(ended, "end a capture");

    CUgraphExec executable = nullptr;
    driver_.check(driver_.cuGraphInstantiateWithFlags(&executable, captured, 0), "build a graph");
    auto recording =
        std::make_unique<CudaRecording>(*this, own(executable, driver_.cuGraphExecDestroy));
    driver_.check(driver_.cuGraphUpload(executable, use_stream()), "upload a graph");
    return recording;
  }

  Driver driver_;
  DeviceInfo info_;
  Owned<CUcontext> context_;
  Owned<CUstream> stream_;
  std::optional<void*> borrowed_stream_;
  bool is_recording_ = false;
  Owned<CUstream> copy_stream_;
  std::unordered_set<CUevent> open_copies_;  // The ends that the recording has to wait for.
  std::unordered_map<const char*, Owned<CUmodule>> modules_;
  std::unordered_map<const Kernel*, CUfunction> functions_;
  std::unordered_map<CUfunction, uint32_t> allowed_shared_bytes_;
  Spares<Landing> landings_;
  std::array<std::unique_ptr<Landing>, 2> stagings_;  // One is filled while the other is sent.
  std::optional<ThreadPool> copiers_;
};

}  // namespace

void* device_address(const Binding& binding) {
  if (!binding.present()) return nullptr;
  return std::bit_cast<void*>(address_of(binding.buffer()) + binding.offset_bytes);
}

CUstream use_stream(Backend& backend) { return static_cast<CudaBackend&>(backend).use_stream(); }

}  // namespace ingot::cuda

namespace ingot {

int count_cuda_devices() {
  const cuda::Driver driver;
  int count = 0;
  driver.check(driver.cuDeviceGetCount(&count), "count its devices");
  return count;
}

std::unique_ptr<Backend> open_cuda(int index, const DeviceOptions& /*options*/) {
  return std::make_unique<cuda::CudaBackend>(index);
}

}  // namespace ingot
