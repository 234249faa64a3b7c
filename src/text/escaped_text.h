#pragma once

#include <string>
#include <string_view>

// In escaped text, a mark within a control token's spelling keeps it from being found, so it is
// encoded as any other words are. The mark is a noncharacter, and two stand for itself.

namespace ingot {

constexpr std::string_view escape_mark = "\uFDD0";

std::string unescape(std::string_view text);

}  // namespace ingot
