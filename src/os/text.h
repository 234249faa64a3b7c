#pragma once

#include <string>
#include <string_view>

// What the system's libraries know of text, which is valid UTF-8.

namespace ingot::os {

/// NFC or NFD; or, if `is_compatible`, NFKC or NFKD. Throws std::runtime_error.
std::string normalized(std::string_view text, bool is_compatible, bool is_composed);

char32_t lower_case(char32_t code_point);
char32_t upper_case(char32_t code_point);

}  // namespace ingot::os
