#include <mpi.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <exception>
#include <string>
#include <thread>

#include "core/stopwatch.h"
#include "ingot/error.h"
#include "ops/collective/mpi_plugin.h"

namespace ingot {
namespace {

// MPI counts elements in an int.
constexpr size_t max_count = size_t{1} << 28;

// Polling for longer answers sooner, and takes a core from the backward pass.
constexpr double busy_polling_seconds = 2e-3;
// After that a pause is a share of the wait so far, so that an idle server's followers cost little.
constexpr double pause_share = 0.01;
constexpr double least_pause_seconds = 50e-6;
constexpr double most_pause_seconds = 1e-3;

/// `action` completes "MPI could not ...".
void check(int result, const std::string& action) {
  if (result == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> reason{};
  int length = 0;
  MPI_Error_string(result, reason.data(), &length);
  throw Error("MPI could not " + action + ": " + reason.data());
}

/// Unlike MPI_Wait, this leaves the core to others while a slower process catches up.
int await(MPI_Request& request) {
  const Stopwatch waiting;
  while (true) {
    int is_done = 0;
    const int result = MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    if (result != MPI_SUCCESS || is_done != 0) return result;
    const double seconds = waiting.seconds();
    const std::chrono::duration<double> pause(
        std::clamp(pause_share * seconds, least_pause_seconds, most_pause_seconds));
    seconds < busy_polling_seconds ? std::this_thread::yield() : std::this_thread::sleep_for(pause);
  }
}

/// Runs the non-blocking collective that `start(values, count, request)` starts, on all the values.
template <typename Value, typename Start>
void run_in_parts(const char* action, std::span<Value> values, const Start& start) {
  for (size_t done = 0; done < values.size(); done += max_count) {
    MPI_Request request = MPI_REQUEST_NULL;
    const auto count = static_cast<int>(std::min(max_count, values.size() - done));
    check(start(values.data() + done, count, &request), action);
    check(await(request), action);
  }
}

template <typename Value>
void sum_as(MPI_Datatype type, std::span<Value> values) {
  run_in_parts("sum over the processes", values, [&](Value* part, int count, MPI_Request* request) {
    return MPI_Iallreduce(MPI_IN_PLACE, part, count, type, MPI_SUM, MPI_COMM_WORLD, request);
  });
}

class MpiGroup final : public ProcessGroup {
 public:
  MpiGroup() {
    int has_started = 0;
    MPI_Initialized(&has_started);
    if (has_started != 0) throw Error("this process has started MPI before");
    int threading = 0;
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading), "start");
    if (threading < MPI_THREAD_SERIALIZED) throw Error("this MPI was built without threads");
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &place_.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &place_.size);

    MPI_Comm machine = MPI_COMM_NULL;
    check(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, place_.rank, MPI_INFO_NULL,
                              &machine),
          "find the processes on this machine");
    MPI_Comm_rank(machine, &place_.local_rank);
    MPI_Comm_size(machine, &place_.local_size);
    MPI_Comm_free(&machine);
  }

  // Finalizing waits for the others, which after a failure here are waiting for a sum. A process
  // that exits without it makes the launcher end them.
  ~MpiGroup() override {
    if (std::uncaught_exceptions() == 0) MPI_Finalize();
  }

  Place place() const override { return place_; }

  void broadcast(std::span<std::byte> bytes) override { broadcast_from(0, bytes); }

  void broadcast_from(int rank, std::span<std::byte> bytes) override {
    run_in_parts("broadcast", bytes, [&](std::byte* part, int count, MPI_Request* request) {
      return MPI_Ibcast(part, count, MPI_BYTE, rank, MPI_COMM_WORLD, request);
    });
  }

  void sum_for(int rank, std::span<float> values) override {
    run_in_parts("sum over the processes", values,
                 [&](float* part, int count, MPI_Request* request) {
                   return MPI_Ireduce(rank == place_.rank ? MPI_IN_PLACE : part, part, count,
                                      MPI_FLOAT, MPI_SUM, rank, MPI_COMM_WORLD, request);
                 });
  }

  void sum(std::span<float> values) override { sum_as(MPI_FLOAT, values); }
  void sum(std::span<double> values) override { sum_as(MPI_DOUBLE, values); }

 private:
  Place place_;
};

}  // namespace
}  // namespace ingot

ingot::ProcessGroup* ingot_join_mpi() { return new ingot::MpiGroup; }
