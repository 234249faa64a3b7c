#include "os/wildcards.h"

#include <shlwapi.h>

#include "os/windows/system.h"

namespace ingot::os {

bool matches_wildcards(const std::string& pattern, const std::string& name) {
  return PathMatchSpecW(to_wide(name).c_str(), to_wide(pattern).c_str());
}

}  // namespace ingot::os
