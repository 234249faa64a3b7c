#include "device/cpu/amx.h"

#ifdef __x86_64__
#include <cpuid.h>

#include "os/environment.h"
#include "os/host.h"

namespace ingot::amx {
namespace {

bool has_tiles() {
  constexpr unsigned tiles_and_bytes = 3U << 24;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx);
  return (edx & tiles_and_bytes) == tiles_and_bytes;
}

}  // namespace

bool is_granted() {
  static const bool answer = os::variable("INGOT_AMX") != "0" && has_tiles() && os::ask_for_tiles();
  return answer;
}

}  // namespace ingot::amx
#else
bool ingot::amx::is_granted() { return false; }
#endif
