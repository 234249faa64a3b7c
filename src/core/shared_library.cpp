#include "core/shared_library.h"

#include <dlfcn.h>

#include "core/error.h"

namespace ingot {

SharedLibrary::SharedLibrary(const std::vector<std::string>& candidates) {
  std::string first_reason;
  for (const std::string& candidate : candidates) {
    // Drivers start threads and register exit handlers, so their code must stay mapped.
    if (void* handle = dlopen(candidate.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)) {
      name_ = candidate;
      handle_.reset(handle, dlclose);
      return;
    }
    if (first_reason.empty()) first_reason = dlerror();
  }
  fail("cannot load {}", first_reason);
}

void* SharedLibrary::find_address(const char* name) const {
  void* address = dlsym(handle_.get(), name);
  if (address == nullptr) throw TooOld(fmt::format("{} is too old: it lacks {}", name_, name));
  return address;
}

}  // namespace ingot
