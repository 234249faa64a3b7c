#include "text/utf8.h"

#include <algorithm>

#include "core/error.h"

namespace ingot {

Utf8Character first_character(std::string_view text) {
  using enum Utf8Character::Kind;
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {valid, 1, lead};
  if (lead < 0xC2 || lead > 0xF4) return {invalid, 1, 0};

  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range excludes overlong forms, surrogates and values past U+10FFFF.
  int least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code_point = lead & (0x7FU >> size);
  for (size_t index = 1; index < size; ++index) {
    if (index == text.size()) return {unfinished, index, 0};
    const auto next = static_cast<unsigned char>(text[index]);
    if (next < least || next > most) return {invalid, index, 0};
    code_point = code_point << 6 | (next & 0x3FU);
    least = 0x80;
    most = 0xBF;
  }
  return {valid, size, code_point};
}

std::string to_utf8(char32_t code_point) {
  if (code_point < 0x80) return {static_cast<char>(code_point)};
  const size_t size = code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
  std::string text(size, '\0');
  for (size_t index = size - 1; index > 0; --index, code_point >>= 6) {
    text[index] = static_cast<char>(0x80 | (code_point & 0x3F));
  }
  text[0] = static_cast<char>((0xF00U >> size) | code_point);
  return text;
}

std::string_view last_character(std::string_view text) {
  size_t begin = text.size();
  while (begin > 0 && is_continuation(text[--begin])) {
  }
  return text.substr(begin);
}

std::u32string to_code_points(std::string_view text) {
  std::u32string code_points;
  while (!text.empty()) {
    const Utf8Character character = first_character(text);
    code_points += character.code_point;
    text.remove_prefix(character.size_bytes);
  }
  return code_points;
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

void require_utf8(std::string_view text, std::string_view name, size_t first_offset) {
  for (size_t offset = 0; offset < text.size();) {
    const Utf8Character character = first_character(text.substr(offset));
    if (character.kind != Utf8Character::Kind::valid) {
      fail("{} is not UTF-8: it has the byte 0x{:02X} at offset {}. Convert it, as with iconv.",
           name, text[offset] & 0xFF, first_offset + offset);
    }
    offset += character.size_bytes;
  }
}

}  // namespace ingot
