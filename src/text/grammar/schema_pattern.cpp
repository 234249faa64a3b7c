#include <fmt/format.h>

#include <cctype>
#include <charconv>
#include <utility>

#include "text/grammar/character_set.h"
#include "text/grammar/gbnf.h"
#include "text/grammar/schema_keywords.h"
#include "text/grammar/schema_scalars.h"
#include "text/utf8.h"

namespace ingot::grammar {
namespace {

using Ranges = std::vector<CharacterSet::Range>;

constexpr size_t max_pattern_bytes = 4096;

/// One character of a JSON string. Of the control characters, it offers only \n, \r and \t.
std::string json_character(const CharacterSet& characters) {
  std::string gbnf =
      "(" + characters.without(CharacterSet({{0, 0x1F}, {'"', '"'}, {'\\', '\\'}})).to_gbnf();
  for (const std::string_view escape : {"\"\"", "\\\\", "\nn", "\rr", "\tt"}) {
    if (characters.contains(escape[0])) gbnf += "|" + literal_gbnf(std::string{'\\', escape[1]});
  }
  return gbnf + ")";
}

/// Reads the ECMAScript expressions that need no looking around or back.
class Translator {
 public:
  explicit Translator(std::string_view pattern) : pattern_(pattern), rest_(pattern) {}

  std::string run() {
    if (pattern_.size() > max_pattern_bytes) reject("too many characters");
    std::string gbnf = choice(0);
    if (!rest_.empty()) reject("a stray )");
    return gbnf;
  }

 private:
  [[noreturn]] void reject(std::string_view what) const {
    reject_keyword("pattern",
                   fmt::format("{:.80} has {}, which is not implemented", pattern_, what));
  }

  bool accept(std::string_view symbol) {
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(symbol.size());
    return true;
  }

  char32_t take() {
    if (rest_.empty()) reject("an unfinished part");
    const Utf8Character character = first_character(rest_);
    rest_.remove_prefix(character.size_bytes);
    return character.code_point;
  }

  std::string choice(int depth) {
    if (depth > max_nesting / 2) reject("groups nested too deep");
    std::string gbnf;
    do {
      // A match may lie anywhere in the string, unless it is anchored.
      gbnf += gbnf.empty() ? "(" : "|";
      if (depth == 0 && !accept("^")) gbnf += " character* ";
      const auto ends = [&] { return rest_.empty() || rest_[0] == '|' || rest_[0] == ')'; };
      while (!ends() && rest_[0] != '$') {
        gbnf += atom(depth);
        gbnf += quantifier();
      }
      if (depth == 0 && !accept("$")) gbnf += " character* ";
      if (!ends()) reject("an inner $");
    } while (accept("|"));
    return gbnf + ")";
  }

  std::string atom(int depth) {
    if (accept("(")) {
      if (!accept("?:") && rest_.starts_with('?')) reject("a special group");
      std::string gbnf = choice(depth + 1);
      if (!accept(")")) reject("an unclosed group");
      return gbnf;
    }
    if (accept("[")) return json_character(character_class());
    if (accept("."))
      return json_character(
          CharacterSet({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}).complement());
    if (rest_.find_first_of("^*+?{") == 0) reject(fmt::format("a misplaced {}", rest_[0]));
    return json_character(CharacterSet(member()));
  }

  /// GBNF spells them alike.
  std::string_view quantifier() {
    const size_t size = rest_.starts_with('{') ? rest_.find_first_not_of("0123456789,", 1) + 1
                        : rest_.find_first_of("*+?") == 0 ? 1
                                                          : 0;
    const std::string_view text = std::exchange(rest_, rest_.substr(size)).substr(0, size);
    if (text.starts_with('{') && !text.ends_with('}')) reject("a misplaced {");
    if (size > 0) accept("?");
    return text;
  }

  CharacterSet character_class() {
    const bool is_negated = accept("^");
    Ranges ranges;
    const auto is_single = [](const Ranges& part) {
      return part.size() == 1 && part[0].first == part[0].second;
    };
    while (!accept("]")) {
      Ranges part = member();
      if (is_single(part) && !rest_.starts_with("-]") && accept("-")) {
        const Ranges last = member();
        if (!is_single(last) || last[0].first < part[0].first) reject("a malformed range");
        part[0].second = last[0].first;
      }
      ranges.insert(ranges.end(), part.begin(), part.end());
    }
    return is_negated ? CharacterSet(ranges).complement() : CharacterSet(ranges);
  }

  /// A character or an escape.
  Ranges member() {
    const bool is_escaped = accept("\\");
    char32_t letter = take();
    if (!is_escaped || letter > 0x7F || std::isalnum(letter) == 0) return {{letter, letter}};
    const auto or_opposite = [&](const Ranges& ranges) {
      return letter >= 'a' ? ranges : CharacterSet(ranges).complement().ranges();
    };
    switch (letter) {
      case 'd':
      case 'D': return or_opposite({{'0', '9'}});
      case 'w':
      case 'W': return or_opposite({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}});
      case 's':
      case 'S':
        return or_opposite({{'\t', '\r'},
                            {' ', ' '},
                            {0xA0, 0xA0},
                            {0x1680, 0x1680},
                            {0x2000, 0x200A},
                            {0x2028, 0x2029},
                            {0x202F, 0x202F},
                            {0x205F, 0x205F},
                            {0x3000, 0x3000},
                            {0xFEFF, 0xFEFF}});
      case 'n': letter = '\n'; break;
      case 'r': letter = '\r'; break;
      case 't': letter = '\t'; break;
      case 'x': letter = take_hexadecimal(2); break;
      case 'u': letter = take_hexadecimal(4); break;
      default: reject("\\" + to_utf8(letter));
    }
    return {{letter, letter}};
  }

  char32_t take_hexadecimal(size_t count) {
    uint32_t code = 0;
    if (rest_.size() < count ||
        std::from_chars(rest_.data(), rest_.data() + count, code, 16).ptr != rest_.data() + count)
      reject("a malformed escape");
    rest_.remove_prefix(count);
    return code;
  }

  std::string_view pattern_;
  std::string_view rest_;
};

}  // namespace

std::string pattern_gbnf(std::string_view pattern) { return Translator(pattern).run(); }

}  // namespace ingot::grammar
