#include "os/host.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <optional>
#include <thread>

namespace ingot::os {
namespace {

/// The rest of the first line that starts with `key`, without the separator.
std::optional<std::string> read_field(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(key)) continue;
    return line.substr(std::min(line.size(), line.find_first_not_of(":\t ", key.size())));
  }
  return std::nullopt;
}

/// 0 where there is no such number.
size_t read_number(const char* path, std::string_view key) {
  return std::strtoull(read_field(path, key).value_or("").c_str(), nullptr, 10);
}

}  // namespace

std::string machine_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string processor_name() { return read_field("/proc/cpuinfo", "model name").value_or("CPU"); }

int core_count() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

size_t memory_bytes() {
  return static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

size_t available_bytes() {
  size_t available = read_number("/proc/meminfo", "MemAvailable") * 1024;
  if (available == 0) available = memory_bytes();
  if (const size_t limit = read_number("/sys/fs/cgroup/memory.max", ""); limit != 0) {
    const size_t used = read_number("/sys/fs/cgroup/memory.stat", "anon ");
    available = std::min(available, limit - std::min(limit, used));
  }
  return available;
}

void prefer_large_pages([[maybe_unused]] std::byte* first, [[maybe_unused]] size_t size_bytes) {
#ifdef __linux__
  constexpr size_t page_bytes = size_t{2} << 20;
  void* start = first;
  if (std::align(page_bytes, page_bytes, start, size_bytes) != nullptr)
    madvise(start, size_bytes / page_bytes * page_bytes, MADV_HUGEPAGE);
#endif
}

bool ask_for_tiles() {
#ifdef SYS_arch_prctl
  // Linux's ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which older headers lack.
  constexpr long request_permission = 0x1023;
  constexpr long tile_data = 18;
  return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
#else
  return false;
#endif
}

}  // namespace ingot::os
