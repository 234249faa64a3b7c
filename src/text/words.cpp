#include "text/words.h"

#include "text/utf8.h"

namespace ingot {
namespace {

bool starts_with_white_space(std::string_view text) {
  return !text.empty() && is_white_space(first_character(text).code_point);
}

}  // namespace

bool is_white_space(char32_t code_point) {
  constexpr std::u32string_view others = U" \x85\xA0\u1680\u2028\u2029\u202F\u205F\u3000";
  return (code_point >= '\t' && code_point <= '\r') ||
         (code_point >= 0x2000 && code_point <= 0x200A) ||
         others.find(code_point) != std::u32string_view::npos;
}

bool white_space_begins(std::string_view text, size_t offset) {
  return offset > 0 && starts_with_white_space(text.substr(offset)) &&
         !starts_with_white_space(last_character(text.substr(0, offset)));
}

std::string_view trim_start(std::string_view text) {
  while (starts_with_white_space(text)) text.remove_prefix(first_character(text).size_bytes);
  return text;
}

std::string_view trim_end(std::string_view text) {
  while (starts_with_white_space(last_character(text))) {
    text.remove_suffix(last_character(text).size());
  }
  return text;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t found = 0; (found = text.find(from)) != std::string_view::npos;) {
    result.append(text.substr(0, found)).append(to);
    text.remove_prefix(found + from.size());
  }
  return result.append(text);
}

}  // namespace ingot
