#pragma once

#include <string>
#include <string_view>

namespace ingot {

/// Rewrites a text by SentencePiece's precompiled table, as the `tokenizers` package does.
std::string rewrite_by_table(std::string_view table, std::string_view text);

}  // namespace ingot
