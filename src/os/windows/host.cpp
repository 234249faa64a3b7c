#include "os/host.h"

#include <algorithm>
#include <array>
#include <thread>

#include "os/environment.h"
#include "os/windows/system.h"

namespace ingot::os {
namespace {

MEMORYSTATUSEX memory_status() {
  MEMORYSTATUSEX status{.dwLength = sizeof status};
  check(GlobalMemoryStatusEx(&status));
  return status;
}

}  // namespace

std::string machine_name() { return variable("COMPUTERNAME"); }

std::string processor_name() {
  std::array<wchar_t, 256> name{L"CPU"};
  DWORD size_bytes = sizeof name;
  RegGetValueW(HKEY_LOCAL_MACHINE, LR"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)",
               L"ProcessorNameString", RRF_RT_REG_SZ, nullptr, name.data(), &size_bytes);
  return to_narrow(name.data());
}

int core_count() { return std::max(1, static_cast<int>(std::thread::hardware_concurrency())); }

size_t memory_bytes() { return memory_status().ullTotalPhys; }

size_t available_bytes() { return memory_status().ullAvailPhys; }

// Large pages take a privilege that users lack.
void prefer_large_pages(std::byte* /*first*/, size_t /*size_bytes*/) {}

bool ask_for_tiles() { return false; }

}  // namespace ingot::os
