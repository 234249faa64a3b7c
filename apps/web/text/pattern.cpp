#include "text/pattern.h"

#include <emscripten/em_js.h>
#include <fmt/format.h>

#include <cctype>
#include <utility>

#include "core/error.h"
#include "runtime/javascript.h"
#include "text/utf8.h"

// clang-format off
/// The expression, or the reason why there is none. C++ cannot catch what JavaScript throws.
EM_JS(emscripten::EM_VAL, compile_expression, (const char* source), {
  try {
    return Emval.toHandle(new RegExp(UTF8ToString(source), "gu"));
  } catch (error) {
    return Emval.toHandle(error.message);
  }
});

/// The lengths in UTF-16 of the gap before each match and of the match, in turn.
EM_JS(emscripten::EM_VAL, find_matches, (emscripten::EM_VAL expression, const char* text, int size), {
  const decoded = new TextDecoder("utf-8", {ignoreBOM: true}).decode(HEAPU8.slice(text >>> 0, (text >>> 0) + size));
  const lengths = [];
  let done = 0;
  for (const match of decoded.matchAll(Emval.toValue(expression))) {
    if (!match[0]) continue;
    lengths.push(match.index - done, match[0].length);
    done = match.index + match[0].length;
  }
  return Emval.toHandle(lengths);
});
// clang-format on

namespace ingot {
namespace {

using web::Value;

/// Takes what follows a backslash. JavaScript's own classes know only ASCII, or another white
/// space.
std::string take_escape(std::string_view& rest, bool in_class) {
  const char letter = rest.front();
  if ((letter & 0x80) != 0) return "";
  rest.remove_prefix(1);
  if ((letter == 'p' || letter == 'P' || letter == 'x') && rest.starts_with('{') &&
      rest.find('}') != std::string_view::npos) {
    const std::string_view name = rest.substr(1, rest.find('}') - 1);
    rest.remove_prefix(name.size() + 2);
    if (letter == 'x') return fmt::format("\\u{{{}}}", name);
    const std::string script = fmt::format("\\{}{{Script={}}}", letter, name);
    const bool is_script = !Value::take_ownership(compile_expression(script.c_str())).isString();
    return is_script ? script : fmt::format("\\{}{{{}}}", letter, name);
  }
  constexpr std::string_view word = R"(\p{L}\p{N}\p{Mn}\p{Pc})";
  switch (letter) {
    case 's': return R"(\p{White_Space})";
    case 'S': return R"(\P{White_Space})";
    case 'd': return R"(\p{Nd})";
    case 'D': return R"(\P{Nd})";
    case 'w': return in_class ? std::string(word) : fmt::format("[{}]", word);
    case 'A': return "^";
    case 'z': return "$";
    default: break;
  }
  if (letter == 'W' || letter == 'b' || letter == 'B') {
    if (in_class || letter == 'B') fail("a browser cannot match \\{} there", letter);
    return letter == 'W' ? fmt::format("[^{}]", word)
                         : fmt::format("(?:(?<=[{0}])(?![{0}])|(?<![{0}])(?=[{0}]))", word);
  }
  return std::isalnum(letter) != 0 ? std::string{'\\', letter} : fmt::format("\\x{:02x}", letter);
}

/// Tokenizers' patterns are written for Oniguruma, whose lines end only in a line feed.
std::string translate(std::string_view rest) {
  std::string result;
  for (bool in_class = false; !rest.empty();) {
    const char mark = rest.front();
    rest.remove_prefix(1);
    if (mark == '\\' && !rest.empty()) {
      result += take_escape(rest, in_class);
    } else if (!in_class && (mark == '.' || mark == '^' || mark == '$')) {
      result += mark == '.' ? R"([^\n])" : mark == '^' ? R"((?<![^\n]))" : R"((?![^\n]))";
    } else {
      result += mark;
      in_class = in_class ? mark != ']' : mark == '[';
    }
  }
  return result;
}

/// Takes as many characters as have this length in UTF-16.
std::string_view take_units(std::string_view& rest, uint32_t count) {
  size_t size = 0;
  for (uint32_t taken = 0; taken < count;) {
    const size_t character_bytes = first_character(rest.substr(size)).size_bytes;
    taken += character_bytes == 4 ? 2 : 1;
    size += character_bytes;
  }
  return std::exchange(rest, rest.substr(size)).substr(0, size);
}

}  // namespace

Pattern::Pattern(std::string_view expression) {
  const Value compiled = Value::take_ownership(compile_expression(translate(expression).c_str()));
  if (compiled.isString())
    fail("the pattern {} is invalid in this browser: {}", expression, compiled.as<std::string>());
  code_ = std::make_shared<Value>(compiled);
}

void Pattern::scan(std::string_view text,
                   const std::function<void(std::string_view, bool)>& visit) const {
  const Value& expression = *static_cast<const Value*>(code_.get());
  const auto lengths = emscripten::convertJSArrayToNumberVector<uint32_t>(Value::take_ownership(
      find_matches(expression.as_handle(), text.data(), static_cast<int>(text.size()))));
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (lengths[i] > 0) visit(take_units(text, lengths[i]), i % 2 == 1);
  }
  if (!text.empty()) visit(text, false);
}

}  // namespace ingot
