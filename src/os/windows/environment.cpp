#include "os/environment.h"

#include <cstdlib>

#include "os/windows/system.h"

namespace ingot::os {

std::string variable(const std::string& name, const std::string& fallback) {
  const wchar_t* value = _wgetenv(to_wide(name).c_str());
  return value != nullptr && *value != L'\0' ? to_narrow(value) : fallback;
}

std::string home_folder() { return variable("USERPROFILE"); }

std::tm local_time(std::time_t time) {
  std::tm parts{};
  ::localtime_s(&parts, &time);
  return parts;
}

}  // namespace ingot::os
