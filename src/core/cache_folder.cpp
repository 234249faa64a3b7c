#include "core/cache_folder.h"

#include "os/environment.h"

namespace ingot {

std::filesystem::path cache_folder() {
  if (const std::filesystem::path caches = os::variable("XDG_CACHE_HOME"); !caches.empty())
    return caches / "ingot";
  const std::filesystem::path home = os::home_folder();
  return home.empty() ? home : home / ".cache" / "ingot";
}

}  // namespace ingot
