#include "text/unicode.h"

#include <array>

#include "runtime/javascript.h"
#include "text/utf8.h"

namespace ingot {
namespace {

template <typename... Arguments>
std::string call_on(std::string_view text, const char* method, const Arguments&... arguments) {
  // A decoder takes a byte order mark at the very start for its own, so a line break goes first.
  return web::Value("\n" + std::string(text)).call<std::string>(method, arguments...).substr(1);
}

std::string map_characters(std::string_view text, const char* method) {
  if (is_ascii(text)) return call_on(text, method);
  std::string result;
  for (const char32_t code_point : to_code_points(text))
    result += call_on(to_utf8(code_point), method);
  return result;
}

}  // namespace

std::string to_normal_form(std::string_view text, NormalForm form) {
  if (is_ascii(text)) return std::string(text);
  constexpr std::array names{"NFC", "NFD", "NFKC", "NFKD"};
  return call_on(text, "normalize", std::string(names[static_cast<size_t>(form)]));
}

std::string to_lower_case(std::string_view text) { return map_characters(text, "toLowerCase"); }
std::string to_upper_case(std::string_view text) { return map_characters(text, "toUpperCase"); }

}  // namespace ingot
