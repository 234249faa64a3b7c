#include "ingot/process_group.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <thread>

#include "core/error.h"
#include "core/shared_library.h"
#include "ops/collective/mpi_plugin.h"
#include "os/host.h"

namespace ingot {
namespace {

/// How many processes Open MPI's launcher, or MPICH's or Slurm's, says that it started.
std::optional<long> launched_count() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (const char* value = std::getenv(name)) return std::strtol(value, nullptr, 10);
  }
  return std::nullopt;
}

SharedLibrary load_mpi_plugin() {
  try {
    return SharedLibrary(os::Library::mpi_plugin);
  } catch (const Error& error) {
    fail("running in several processes needs a build with MPI: {}", error.what());
  }
}

std::optional<Device> try_real_gpu(std::string_view kind, int index, const DeviceOptions& options) {
  try {
    Device device = Device::open(fmt::format("{}:{}", kind, index), options);
    return device.info().is_software ? std::nullopt : std::optional(device);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::shared_ptr<ProcessGroup> ProcessGroup::join() {
  // A PMIx launcher gives a rank and no count.
  const std::optional<long> count = launched_count();
  if (count ? *count <= 1 : std::getenv("PMIX_RANK") == nullptr) return nullptr;

  std::shared_ptr<ProcessGroup> group(
      load_mpi_plugin().find<decltype(ingot_join_mpi)>("ingot_join_mpi")());
  if (count && group->place().size != *count) {
    fail("{} processes were started and MPI sees {}. Use the mpirun of the MPI in this build.",
         *count, group->place().size);
  }
  return group;
}

Device ProcessGroup::open_device(std::string_view name, DeviceOptions options) const {
  const Place own = place();
  if (options.threads == 0) {
    // A launcher may have bound this process to its share already.
    const int share = static_cast<int>(std::thread::hardware_concurrency()) / own.local_size;
    options.threads = std::clamp(share, 1, os::core_count());
  }
  if (own.local_rank == 0 || name.find(':') != std::string_view::npos) {
    return Device::open(name, options);
  }

  const std::string first = name == "auto" ? Device::best(options).name() : std::string(name);
  const std::string kind = first.substr(0, first.find(':'));
  // With fewer GPUs than processes, the last that opens tells their number, and they are shared.
  for (int last = own.local_rank; last > 0; --last) {
    if (const std::optional<Device> device = try_real_gpu(kind, last, options)) {
      const int index = own.local_rank % (last + 1);
      return index == last ? *device : Device::open(fmt::format("{}:{}", kind, index), options);
    }
  }
  return Device::open(kind, options);
}

}  // namespace ingot
