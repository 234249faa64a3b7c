#pragma once

#include <cstddef>
#include <string_view>

namespace ingot {

/// GPT-2's. It says \p{WSpace} for \s, which in PCRE2 also matches U+180E.
constexpr std::string_view word_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\p{WSpace}\p{L}\p{N}]+)"
    R"(|\p{WSpace}+(?!\P{WSpace})|\p{WSpace}+)";

/// Whether white space begins at `offset`, after something else. No match of `word_pattern` spans
/// such a place, or depends on what lies beyond it.
bool white_space_begins(std::string_view text, size_t offset);

}  // namespace ingot
