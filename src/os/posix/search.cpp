#include "os/search.h"

#include <fnmatch.h>

#include <cstring>

namespace ingot::os {

bool matches_wildcards(const std::string& pattern, const std::string& name) {
  return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

size_t find_text(std::string_view text, std::string_view part) {
  const void* found = ::memmem(text.data(), text.size(), part.data(), part.size());
  return found == nullptr ? std::string::npos : static_cast<const char*>(found) - text.data();
}

}  // namespace ingot::os
