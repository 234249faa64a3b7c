#include "core/cache_folder.h"

#include <cstdlib>

namespace ingot {

std::filesystem::path cache_folder() {
  const char* cache_home = std::getenv("XDG_CACHE_HOME");
  if (cache_home != nullptr && *cache_home != '\0') {
    return std::filesystem::path(cache_home) / "ingot";
  }
  const char* home = std::getenv("HOME");
  return home != nullptr ? std::filesystem::path(home) / ".cache" / "ingot" : "";
}

}  // namespace ingot
