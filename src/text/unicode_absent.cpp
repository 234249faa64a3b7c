// Stands in where there is no utf8proc: passes text that would not change, and refuses the rest.

#include <cctype>

#include "core/error.h"
#include "text/pattern.h"
#include "text/unicode.h"
#include "text/utf8.h"

namespace ingot {
namespace {

// Marks other than variation selectors, Hangul's vowels and finals, and the ranges that hold the
// other characters that composition joins or replaces.
constexpr std::string_view changed_by_nfc =
    R"([^\P{M}\x{FE00}-\x{FE0F}]|[\x{374}\x{37E}\x{387}\x{958}-\x{95F}\x{9DC}-\x{9DF})"
    R"(\x{A33}\x{A36}\x{A59}-\x{A5E}\x{B5C}\x{B5D}\x{F43}-\x{F69}\x{1161}-\x{11C2})"
    R"(\x{1F71}-\x{2001}\x{2126}\x{212A}\x{212B}\x{2329}\x{232A}\x{2ADC}\x{F900}-\x{FB4E})"
    R"(\x{16D67}\x{16D68}\x{1D15E}-\x{1D1C0}\x{2F800}-\x{2FA1D}])";

void refuse_any(std::string_view characters, std::string_view text, std::string_view action) {
  if (is_ascii(text)) return;
  Pattern(characters).scan(text, [&](std::string_view piece, bool matches) {
    if (!matches) return;
    fail("this build has no Unicode tables, and cannot {} text with U+{:04X}", action,
         static_cast<uint32_t>(first_character(piece).code_point));
  });
}

std::string change_case(std::string_view text, int (*change)(int)) {
  refuse_any(R"([^\x00-\x7F\P{Cased}])", text, "change the case of");
  std::string result(text);
  for (char& byte : result) byte = static_cast<char>(change(byte & 0xFF));
  return result;
}

}  // namespace

std::string to_normal_form(std::string_view text, NormalForm form) {
  refuse_any(form == NormalForm::nfc ? changed_by_nfc : R"([^\x00-\x9F])", text, "normalize");
  return std::string(text);
}

std::string to_lower_case(std::string_view text) { return change_case(text, std::tolower); }
std::string to_upper_case(std::string_view text) { return change_case(text, std::toupper); }

}  // namespace ingot
