#include "os/wildcards.h"

#include <fnmatch.h>

namespace ingot::os {

bool matches_wildcards(const std::string& pattern, const std::string& name) {
  return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

}  // namespace ingot::os
