#include "os/search.h"

#include <shlwapi.h>

#include <functional>

#include "os/windows/system.h"

namespace ingot::os {

bool matches_wildcards(const std::string& pattern, const std::string& name) {
  return PathMatchSpecW(to_wide(name).c_str(), to_wide(pattern).c_str());
}

size_t find_text(std::string_view text, std::string_view part) {
  const auto found = std::boyer_moore_searcher(part.begin(), part.end())(text.begin(), text.end());
  return found.first == text.end() ? std::string::npos : found.first - text.begin();
}

}  // namespace ingot::os
