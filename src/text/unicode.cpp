#include "text/unicode.h"

#include <utf8proc.h>

#include <cstdlib>
#include <memory>

#include "core/error.h"
#include "formats/ascii.h"
#include "text/utf8.h"

namespace ingot {

std::string to_normal_form(std::string_view text, NormalForm form) {
  if (is_ascii(text)) return std::string(text);
  using enum NormalForm;
  const int options = UTF8PROC_STABLE | (form == nfkc || form == nfkd ? UTF8PROC_COMPAT : 0) |
                      (form == nfc || form == nfkc ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE);
  utf8proc_uint8_t* bytes = nullptr;
  const auto size = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                 std::ssize(text), &bytes, static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  if (size < 0) fail("cannot normalize the text: {}", utf8proc_errmsg(size));
  return {reinterpret_cast<const char*>(bytes), static_cast<size_t>(size)};
}

std::string to_lower_case(std::string_view text) {
  if (is_ascii(text)) return lower_case(std::string(text));
  std::string result;
  for (const char32_t code_point : to_code_points(text)) {
    result += code_point == U'İ' ? "i\u0307" : to_utf8(utf8proc_tolower(code_point));
  }
  return result;
}

std::string to_upper_case(std::string_view text) {
  std::string result;
  for (const char32_t code_point : to_code_points(text)) {
    result += code_point == U'ß' ? "SS" : to_utf8(utf8proc_toupper(code_point));
  }
  return result;
}

}  // namespace ingot
