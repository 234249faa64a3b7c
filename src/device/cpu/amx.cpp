#include "device/cpu/amx.h"

#if defined(__x86_64__) && defined(__linux__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

namespace ingot::amx {
namespace {

bool ask_for_tiles() {
  const char* setting = std::getenv("INGOT_AMX");
  if (setting != nullptr && std::string_view(setting) == "0") return false;
  constexpr unsigned tiles_and_bytes = 3U << 24;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx);
  // Linux's ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which older headers lack.
  constexpr long request_permission = 0x1023;
  constexpr long tile_data = 18;
  return (edx & tiles_and_bytes) == tiles_and_bytes &&
         syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
}

}  // namespace

bool is_granted() {
  static const bool answer = ask_for_tiles();
  return answer;
}

}  // namespace ingot::amx
#else
bool ingot::amx::is_granted() { return false; }
#endif
