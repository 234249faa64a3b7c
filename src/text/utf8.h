#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ingot {

/// How a text starts.
struct Utf8Character {
  enum class Kind { valid, invalid, unfinished };

  Kind kind;
  size_t size_bytes;    ///< If not valid, of the longest start that a valid character could have.
  char32_t code_point;  ///< Only if valid.
};

/// `text` may not be empty.
Utf8Character first_character(std::string_view text);

/// The bytes of the last character, or none if `text` is empty.
std::string_view last_character(std::string_view text);

std::string to_utf8(char32_t code_point);
std::u32string to_code_points(std::string_view text);

bool is_ascii(std::string_view text);

/// Throws an error that calls the text `name` and gives the first bad byte's offset, counted from
/// `first_offset`.
void require_utf8(std::string_view text, std::string_view name, size_t first_offset = 0);

/// Whether a byte is any but the first of a character.
constexpr bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

}  // namespace ingot
