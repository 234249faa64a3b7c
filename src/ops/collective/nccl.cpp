#include <array>
#include <exception>

#include "core/error.h"
#include "device/cuda/cuda_backend.h"
#include "device/cuda/cuda_driver.h"
#include "ops/collective/reducer.h"

namespace ingot {
namespace {

/// The part of NCCL 2's interface that is needed, as in nccl.h, which not every toolkit has.
struct Nccl {
  using Communicator = struct OpaqueCommunicator*;
  struct UniqueId {
    std::array<std::byte, 128> bytes;
  };
  enum class Result : int { success = 0 };
  enum class Type : int { u8 = 1, f16 = 6, f32 = 7, bf16 = 9 };
  enum class Operation : int { sum = 0, average = 4 };

  static SharedLibrary load() {
    try {
      return SharedLibrary(os::Library::nccl);
    } catch (const Error& error) {
      fail("processes on several CUDA devices need NCCL on LD_LIBRARY_PATH: {}", error.what());
    }
  }

  static Type type_of(DType dtype) {
    return dtype == DType::f32 ? Type::f32 : dtype == DType::f16 ? Type::f16 : Type::bf16;
  }

  /// `action` completes "NCCL could not ...".
  void check(Result result, const char* action) const {
    if (result == Result::success) return;
    fail("NCCL could not {}: {}. {}", action, error_string(result), last_error(nullptr));
  }

  /// Converts to a pointer to any function, so that each type below is written once.
  struct Symbol {
    template <typename Function>
    operator Function*() const {
      return library.find<Function>(name);
    }

    const SharedLibrary& library;
    const char* name;
  };

  SharedLibrary library = load();
  const char* (*error_string)(Result) = Symbol{library, "ncclGetErrorString"};
  const char* (*last_error)(Communicator) = Symbol{library, "ncclGetLastError"};
  Result (*make_id)(UniqueId*) = Symbol{library, "ncclGetUniqueId"};
  Result (*join)(Communicator*, int size, UniqueId, int rank) = Symbol{library, "ncclCommInitRank"};
  Result (*destroy)(Communicator) = Symbol{library, "ncclCommDestroy"};
  Result (*abort)(Communicator) = Symbol{library, "ncclCommAbort"};
  Result (*start_group)() = Symbol{library, "ncclGroupStart"};
  Result (*end_group)() = Symbol{library, "ncclGroupEnd"};
  Result (*all_reduce)(const void* source, void* destination, size_t count, Type, Operation,
                       Communicator, CUstream) = Symbol{library, "ncclAllReduce"};
  Result (*reduce)(const void* source, void* destination, size_t count, Type, Operation, int root,
                   Communicator, CUstream) = Symbol{library, "ncclReduce"};
  Result (*broadcast)(const void* source, void* destination, size_t count, Type, int root,
                      Communicator, CUstream) = Symbol{library, "ncclBroadcast"};
};

/// Sums buckets on a stream of its own. Events tie that to the device's stream, and so into its
/// graph.
class NcclReducer final : public Reducer {
 public:
  NcclReducer(Backend& backend, ProcessGroup& group) : backend_(backend) {
    // NCCL takes whichever device is current.
    cuda::use_stream(backend_);
    CUstream stream = nullptr;
    driver_.check(driver_.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
    stream_ = {stream, driver_.cuStreamDestroy};
    CUevent event = nullptr;
    driver_.check(driver_.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "create an event");
    event_ = {event, driver_.cuEventDestroy};

    const ProcessGroup::Place place = group.place();
    Nccl::UniqueId id{};
    if (place.rank == 0) nccl_.check(nccl_.make_id(&id), "start");
    group.broadcast(id.bytes);
    nccl_.check(nccl_.join(&communicator_, place.size, id, place.rank),
                "connect the processes, each of which needs a GPU of its own");
    // NCCL would skip the sum of one process. Its average is the same and does launch a kernel, so
    // a single GPU can show that the streams are in order.
    if (place.size == 1) operation_ = Nccl::Operation::average;
  }

  // NCCL waits here until every graph that uses the communicator is destroyed. A Graph lets go of
  // its launches, which own this, after its recording.
  ~NcclReducer() override {
    backend_.try_synchronize();
    // After a failure the other processes cannot be counted on to take their leave too.
    (std::uncaught_exceptions() > 0 ? nccl_.abort : nccl_.destroy)(communicator_);
  }

  void start(const Bucket& bucket) override {
    make_wait(stream_.get(), cuda::use_stream(backend_));
    // A group becomes one kernel, so the tensors need not be copied side by side.
    nccl_.check(nccl_.start_group(), "sum gradients");
    for (const Binding& tensor : bucket) {
      void* values = cuda::device_address(tensor);
      nccl_.check(nccl_.all_reduce(values, values, tensor.size_bytes / sizeof(float),
                                   Nccl::Type::f32, operation_, communicator_, stream_.get()),
                  "sum gradients");
    }
    nccl_.check(nccl_.end_group(), "sum gradients");
  }

  void finish() override { make_wait(cuda::use_stream(backend_), stream_.get()); }

  void start_transfers(const std::vector<Transfer>& transfers) override {
    constexpr const char* action = "move shards";
    make_wait(stream_.get(), cuda::use_stream(backend_));
    nccl_.check(nccl_.start_group(), action);
    for (const auto& [tensor, owner, is_sum] : transfers) {
      void* values = cuda::device_address(tensor);
      const size_t count = tensor.size_bytes / size_of(tensor.dtype);
      const Nccl::Type type = Nccl::type_of(tensor.dtype);
      nccl_.check(is_sum ? nccl_.reduce(values, values, count, type, operation_, owner,
                                        communicator_, stream_.get())
                         : nccl_.broadcast(values, values, count, type, owner, communicator_,
                                           stream_.get()),
                  action);
    }
    nccl_.check(nccl_.end_group(), action);
  }

  void finish_transfers() override { finish(); }

  void sum(const Binding& tensor) override {
    const Nccl::Type type = Nccl::type_of(tensor.dtype);
    void* values = cuda::device_address(tensor);
    nccl_.check(nccl_.all_reduce(values, values, tensor.size_bytes / size_of(tensor.dtype), type,
                                 operation_, communicator_, cuda::use_stream(backend_)),
                "sum over the processes");
  }

  void broadcast(const Binding& tensor) override {
    void* bytes = cuda::device_address(tensor);
    nccl_.check(nccl_.broadcast(bytes, bytes, tensor.size_bytes, Nccl::Type::u8, 0, communicator_,
                                cuda::use_stream(backend_)),
                "broadcast");
  }

  bool is_recordable() const override { return true; }

 private:
  /// A wait is for the event's latest record at the time of the call, so one event serves for all.
  void make_wait(CUstream waiting, CUstream awaited) const {
    driver_.check(driver_.cuEventRecordWithFlags(event_.get(), awaited, CU_EVENT_RECORD_DEFAULT),
                  "record an event");
    driver_.check(driver_.cuStreamWaitEvent(waiting, event_.get(), CU_EVENT_WAIT_DEFAULT),
                  "wait for an event");
  }

  Backend& backend_;
  cuda::Driver driver_;
  Nccl nccl_;
  Owned<CUstream> stream_;
  Owned<CUevent> event_;
  Nccl::Communicator communicator_ = nullptr;
  Nccl::Operation operation_ = Nccl::Operation::sum;
};

}  // namespace

std::unique_ptr<Reducer> make_nccl_reducer(Backend& backend, ProcessGroup& group) {
  return std::make_unique<NcclReducer>(backend, group);
}

}  // namespace ingot
