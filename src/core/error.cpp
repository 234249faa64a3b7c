#include "core/error.h"

#include <fmt/format.h>

#include <array>

namespace ingot {

OutOfMemory::OutOfMemory(const std::string& device_name, std::optional<size_t> free_bytes,
                         size_t needed_bytes)
    : Error(fmt::format("{} has {} free and this run needs {}.", device_name,
                        free_bytes ? format_bytes(*free_bytes) : "too little",
                        format_bytes(needed_bytes))) {}

void throw_error(fmt::string_view format, fmt::format_args arguments) {
  throw Error(fmt::vformat(format, arguments));
}

std::string format_bytes(size_t size_bytes) {
  if (size_bytes < 1024) return fmt::format("{} bytes", size_bytes);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
  double size = static_cast<double>(size_bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < units.size(); ++unit) size /= 1024;
  return fmt::format("{:.1f} {}", size, units[unit]);
}

}  // namespace ingot
