#include "device/cuda/cuda_backend.h"

#include <bit>
#include <list>
#include <unordered_map>
#include <utility>

#include "core/error.h"
#include "device/backends.h"
#include "device/cuda/cuda_copies.h"

namespace ingot::cuda {
namespace {

struct CudaBuffer final : Buffer {
  void* address() override { return memory.get(); }

  Owned<void*> memory;
};

struct CudaRecording final : Recording {
  CudaRecording(const Context& owner, Owned<CUgraphExec> executable)
      : context(owner), graph(std::move(executable)) {}

  void replay() override {
    const Driver& driver = context.driver;
    driver.check(driver.cuGraphLaunch(graph.get(), context.use_stream()), "replay a graph");
  }

  const Context& context;
  Owned<CUgraphExec> graph;
};

CUdeviceptr address_of(Buffer& buffer) { return std::bit_cast<CUdeviceptr>(buffer.address()); }

class CudaBackend final : public Backend, public Pinning {
 public:
  explicit CudaBackend(int index) : context_(index) {}

  const DeviceInfo& info() const override { return context_.info; }

  std::optional<size_t> free_bytes() override {
    context_.make_current();
    size_t free = 0;
    size_t total = 0;
    driver_.check(driver_.cuMemGetInfo(&free, &total), "measure free memory");
    return free;
  }

  std::unique_ptr<Buffer> allocate(size_t size_bytes) override {
    context_.make_current();
    CUdeviceptr address = 0;
    const CUresult result = driver_.cuMemAlloc(&address, size_bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    driver_.check(result, "allocate memory");
    auto buffer = std::make_unique<CudaBuffer>();
    buffer->memory = context_.own(std::bit_cast<void*>(address),
                                  [this, address](void*) { driver_.cuMemFree(address); });
    return buffer;
  }

  std::unique_ptr<Buffer> borrow(void* address) override {
    auto buffer = std::make_unique<CudaBuffer>();
    buffer->memory = {address, [](void*) {}};
    return buffer;
  }

  std::optional<void*> swap_stream(std::optional<void*> stream) override {
    return context_.swap_stream(stream);
  }

  void write(Buffer& buffer, size_t offset_bytes, std::span<const std::byte> bytes) override {
    copies_.write(address_of(buffer) + offset_bytes, bytes);
  }

  void read(Buffer& buffer, size_t offset_bytes, std::span<std::byte> bytes) override {
    driver_.check(driver_.cuMemcpyDtoHAsync(bytes.data(), address_of(buffer) + offset_bytes,
                                            bytes.size(), use_stream()),
                  "copy from the device");
    synchronize();
  }

  Reading start_reading(Buffer& buffer, size_t offset_bytes, size_t size_bytes) override {
    return copies_.start_reading(address_of(buffer) + offset_bytes, size_bytes);
  }

  std::unique_ptr<Transit> pin(size_t size_bytes) override {
    return make_pinned_transit(context_, size_bytes);
  }

  std::unique_ptr<Shelf> make_shelf(size_t size_bytes) override {
    return make_pinned_shelf(context_, size_bytes);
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
    if (launch.starts_early && info().cuda_capability >= 90) {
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
      events.push_back(context_.make_event(CU_EVENT_DEFAULT));
      context_.mark(events.back().get(), use_stream(), CU_EVENT_RECORD_EXTERNAL);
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

  CUstream use_stream() const { return context_.use_stream(); }

 private:
  /// The driver compiles PTX on first use and keeps the result in its own cache on disk.
  CUfunction function_of(const Kernel& kernel) {
    CUfunction& function = functions_[&kernel];
    if (function != nullptr) return function;
    if (kernel.cuda.empty()) fail("{} has no CUDA version", kernel.entry_point);
    Owned<CUmodule>& module = modules_[kernel.cuda.data()];
    if (!module) {
      CUmodule loaded = nullptr;
      driver_.check(driver_.cuModuleLoadData(&loaded, kernel.cuda.data()), "compile a kernel");
      module = context_.own(loaded, driver_.cuModuleUnload);
    }
    const std::string name(kernel.entry_point);
    driver_.check(driver_.cuModuleGetFunction(&function, module.get(), name.c_str()),
                  "find a kernel");
    if (info().max_cluster_size > 8) {
      driver_.check(driver_.cuFuncSetAttribute(
                        function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
                    "allow large clusters");
    }
    return function;
  }

  std::unique_ptr<Recording> capture(const std::function<void()>& work) {
    return std::make_unique<CudaRecording>(context_, context_.capture(work));
  }

  Context context_;
  const Driver& driver_ = context_.driver;
  std::unordered_map<const char*, Owned<CUmodule>> modules_;
  std::unordered_map<const Kernel*, CUfunction> functions_;
  std::unordered_map<CUfunction, uint32_t> allowed_shared_bytes_;
  Copies copies_{context_};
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
