#pragma once

#include <string>
#include <string_view>

// What needs Unicode's tables. Every text must be valid UTF-8.

namespace ingot {

enum class NormalForm { nfc, nfd, nfkc, nfkd };

std::string to_normal_form(std::string_view text, NormalForm form);

/// Both map each character alone, whatever its neighbours.
std::string to_lower_case(std::string_view text);
std::string to_upper_case(std::string_view text);

}  // namespace ingot
