#include "os/text.h"

#include <utf8proc.h>

#include <cstdlib>
#include <memory>
#include <stdexcept>

namespace ingot::os {

std::string normalized(std::string_view text, bool is_compatible, bool is_composed) {
  const int options = UTF8PROC_STABLE | (is_compatible ? UTF8PROC_COMPAT : 0) |
                      (is_composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE);
  utf8proc_uint8_t* bytes = nullptr;
  const auto size = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                 std::ssize(text), &bytes, static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  if (size < 0) throw std::runtime_error(utf8proc_errmsg(size));
  return {reinterpret_cast<const char*>(bytes), static_cast<size_t>(size)};
}

char32_t lower_case(char32_t code_point) {
  return utf8proc_tolower(static_cast<utf8proc_int32_t>(code_point));
}

char32_t upper_case(char32_t code_point) {
  return utf8proc_toupper(static_cast<utf8proc_int32_t>(code_point));
}

}  // namespace ingot::os
