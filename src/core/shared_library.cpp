#include "core/shared_library.h"

#include "core/error.h"

namespace ingot {

SharedLibrary::SharedLibrary(const std::vector<std::string>& candidates) {
  std::string first_reason;
  for (const std::string& candidate : candidates) {
    std::string reason;
    name_ = candidate;
    handle_ = os::open_library(candidate, reason);
    if (handle_ != nullptr) return;
    if (first_reason.empty()) first_reason = reason;
  }
  fail("cannot load {}", first_reason);
}

void* SharedLibrary::find_address(const char* name) const {
  void* address = os::find_symbol(handle_, name);
  if (address == nullptr) throw TooOld(fmt::format("{} is too old: it lacks {}", name_, name));
  return address;
}

}  // namespace ingot
