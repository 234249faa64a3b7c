#include "os/environment.h"

#include <cstdlib>

namespace ingot::os {

std::string variable(const std::string& name, const std::string& fallback) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr && *value != '\0' ? value : fallback;
}

std::string home_folder() { return variable("HOME"); }

std::tm local_time(std::time_t time) {
  std::tm parts{};
  ::localtime_r(&time, &parts);
  return parts;
}

}  // namespace ingot::os
