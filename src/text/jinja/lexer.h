#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ingot::jinja {

struct Token {
  /// A tag opens with the symbol "{{" or "{%", and closes with the symbol "}}" or "%}".
  enum class Kind { text, symbol, name, string, number, end };

  Kind kind;
  std::string text;  ///< A string's, without its quotes and escapes.
  int line;
};

/// Drops comments and white space as Jinja does with trim_blocks and lstrip_blocks. The last token
/// is the end. `name` is for errors.
std::vector<Token> split_template(std::string_view source, std::string_view name);

}  // namespace ingot::jinja
