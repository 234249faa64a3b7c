#pragma once

#include <string>

namespace ingot::os {

/// As a shell does, with `*` and `?`, and except on Windows with `[...]`.
bool matches_wildcards(const std::string& pattern, const std::string& name);

}  // namespace ingot::os
