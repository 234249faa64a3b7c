#include "text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <string>

#include "core/error.h"

namespace ingot {
namespace {

using MatchData = std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)>;

std::string describe(int error_code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error_code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

PCRE2_SPTR units_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

/// Tokenizers' patterns are written for Oniguruma, whose \s does not match U+180E as PCRE2's does.
std::string translate(std::string_view expression) {
  std::string result;
  for (size_t index = 0; index < expression.size(); ++index) {
    result += expression[index];
    if (expression[index] != '\\' || index + 1 == expression.size()) continue;
    const std::string_view letter = expression.substr(++index, 1);
    result += letter == "s" ? "p{WSpace}" : letter == "S" ? "P{WSpace}" : letter;
  }
  return result;
}

}  // namespace

Pattern::Pattern(std::string_view expression) {
  int error_code = 0;
  PCRE2_SIZE offset = 0;
  const std::string translated = translate(expression);
  // \C could end a match inside a character.
  constexpr uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  pcre2_code* code = pcre2_compile(units_of(translated), translated.size(), options, &error_code,
                                   &offset, nullptr);
  if (code == nullptr) fail("the pattern {} is invalid: {}", expression, describe(error_code));
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  // Where this fails, matching is interpreted instead.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
}

bool Pattern::has_group() const {
  uint32_t count = 0;
  pcre2_pattern_info(static_cast<const pcre2_code*>(code_.get()), PCRE2_INFO_CAPTURECOUNT, &count);
  return count > 0;
}

std::optional<std::string_view> Pattern::last_capture(std::string_view text) const {
  const auto* code = static_cast<const pcre2_code*>(code_.get());
  const MatchData match(pcre2_match_data_create_from_pattern(code, nullptr), pcre2_match_data_free);
  const PCRE2_SIZE* whole = pcre2_get_ovector_pointer(match.get());
  const PCRE2_SIZE* group = whole + (has_group() ? 2 : 0);
  std::optional<std::string_view> last;
  // A text on which the pattern gives up has no further match.
  for (size_t done = 0; pcre2_match(code, units_of(text), text.size(), done, PCRE2_NOTEMPTY,
                                    match.get(), nullptr) > 0;
       done = whole[1])
    last = group[0] == PCRE2_UNSET ? "" : text.substr(group[0], group[1] - group[0]);
  return last;
}

void Pattern::scan(std::string_view text,
                   const std::function<void(std::string_view, bool)>& visit) const {
  const auto* code = static_cast<const pcre2_code*>(code_.get());
  const MatchData match(pcre2_match_data_create_from_pattern(code, nullptr), pcre2_match_data_free);

  size_t done = 0;
  while (done < text.size()) {
    // Checking the encoding on every call would take quadratic time.
    const int result = pcre2_match(code, units_of(text), text.size(), done,
                                   PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
    if (result == PCRE2_ERROR_NOMATCH) break;
    if (result < 0) fail("cannot split the text into words: {}", describe(result));
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
    if (bounds[0] > done) visit(text.substr(done, bounds[0] - done), false);
    visit(text.substr(bounds[0], bounds[1] - bounds[0]), true);
    done = bounds[1];
  }
  if (done < text.size()) visit(text.substr(done), false);
}

}  // namespace ingot
