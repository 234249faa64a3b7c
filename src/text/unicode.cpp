#include "text/unicode.h"

#include "core/error.h"
#include "formats/ascii.h"
#include "os/text.h"
#include "text/utf8.h"

namespace ingot {

std::string to_normal_form(std::string_view text, NormalForm form) {
  if (is_ascii(text)) return std::string(text);
  using enum NormalForm;
  try {
    return os::normalized(text, form == nfkc || form == nfkd, form == nfc || form == nfkc);
  } catch (const std::runtime_error& error) {
    fail("cannot normalize the text: {}", error.what());
  }
}

std::string to_lower_case(std::string_view text) {
  if (is_ascii(text)) return lower_case(std::string(text));
  std::string result;
  for (const char32_t code_point : to_code_points(text)) {
    result += code_point == U'İ' ? "i\u0307" : to_utf8(os::lower_case(code_point));
  }
  return result;
}

std::string to_upper_case(std::string_view text) {
  std::string result;
  for (const char32_t code_point : to_code_points(text)) {
    result += code_point == U'ß' ? "SS" : to_utf8(os::upper_case(code_point));
  }
  return result;
}

}  // namespace ingot
