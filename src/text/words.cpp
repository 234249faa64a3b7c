#include "text/words.h"

#include "text/utf8.h"

namespace ingot {
namespace {

/// Unicode's White_Space property.
bool is_white_space(char32_t code_point) {
  constexpr std::u32string_view others = U" \x85\xA0\u1680\u2028\u2029\u202F\u205F\u3000";
  return (code_point >= '\t' && code_point <= '\r') ||
         (code_point >= 0x2000 && code_point <= 0x200A) ||
         others.find(code_point) != std::u32string_view::npos;
}

bool starts_with_white_space(std::string_view text) {
  return is_white_space(first_character(text).code_point);
}

}  // namespace

bool white_space_begins(std::string_view text, size_t offset) {
  if (offset == 0 || !starts_with_white_space(text.substr(offset))) return false;
  size_t previous = offset - 1;
  while (previous > 0 && is_continuation(text[previous])) --previous;
  return !starts_with_white_space(text.substr(previous));
}

}  // namespace ingot
