#include "os/text.h"

#include "os/windows/system.h"

namespace ingot::os {
namespace {

char32_t in_case(char32_t code_point, DWORD mapping) {
  std::wstring text = std::filesystem::path(std::u32string(1, code_point)).wstring();
  const auto length = static_cast<int>(text.size());
  check(LCMapStringEx(LOCALE_NAME_INVARIANT, mapping, text.data(), length, text.data(), length,
                      nullptr, nullptr, 0) != 0);
  return std::filesystem::path(text).u32string().front();
}

}  // namespace

std::string normalized(std::string_view text, bool is_compatible, bool is_composed) {
  const NORM_FORM form = is_compatible ? (is_composed ? NormalizationKC : NormalizationKD)
                                       : (is_composed ? NormalizationC : NormalizationD);
  const std::wstring wide = to_wide(text);
  // No character becomes more than 18.
  std::wstring result(18 * wide.size(), L'\0');
  const int length = NormalizeString(form, wide.data(), static_cast<int>(wide.size()),
                                     result.data(), static_cast<int>(result.size()));
  check(length > 0);
  return to_narrow({result.data(), static_cast<size_t>(length)});
}

char32_t lower_case(char32_t code_point) { return in_case(code_point, LCMAP_LOWERCASE); }
char32_t upper_case(char32_t code_point) { return in_case(code_point, LCMAP_UPPERCASE); }

}  // namespace ingot::os
