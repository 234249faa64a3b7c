#pragma once

#include <string>
#include <string_view>

namespace ingot::os {

/// As a shell does, with `*` and `?`, and except on Windows with `[...]`.
bool matches_wildcards(const std::string& pattern, const std::string& name);

/// As `text.find(part)`, but in linear time whatever the two hold.
size_t find_text(std::string_view text, std::string_view part);

}  // namespace ingot::os
