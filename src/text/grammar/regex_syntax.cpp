#include <cctype>
#include <charconv>

#include "ingot/error.h"
#include "text/grammar/regex.h"
#include "text/pattern.h"
#include "text/utf8.h"

namespace ingot::grammar {
namespace {

using Kind = Regex::Kind;
using Ranges = std::vector<CharacterSet::Range>;

constexpr size_t max_pattern_bytes = 16 << 10;
constexpr int max_group_depth = 32;

const Ranges white_space = {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680},
                            {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F},
                            {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};

void require(bool holds) {
  if (!holds) throw Inexpressible();
}

/// Asks the library of regular expressions, which has Unicode's tables, about every code point.
Ranges with_property(std::string_view name) {
  Ranges ranges;
  try {
    const Pattern pattern("\\p{" + std::string(name) + "}+");
    std::string all;
    for (char32_t letter = 0; letter <= max_code_point; ++letter) {
      if (letter < 0xD800 || letter > 0xDFFF) all += to_utf8(letter);
    }
    pattern.scan(all, [&](std::string_view run, bool matches) {
      if (!matches) return;
      ranges.emplace_back(first_character(run).code_point,
                          first_character(last_character(run)).code_point);
    });
  } catch (const Error&) {
    throw Inexpressible();
  }
  return ranges;
}

class Parser {
 public:
  Parser(std::string_view pattern, Budget& budget) : rest_(pattern), budget_(budget) {}

  Regex run() {
    require(rest_.size() <= max_pattern_bytes);
    Regex regex = choice(0);
    require(rest_.empty());
    return regex;
  }

 private:
  bool accept(std::string_view symbol) {
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(symbol.size());
    return true;
  }

  char32_t take() {
    require(!rest_.empty());
    const Utf8Character character = first_character(rest_);
    rest_.remove_prefix(character.size_bytes);
    return character.code_point;
  }

  std::string_view take_until(char closing) {
    const std::string_view text = rest_.substr(0, rest_.find(closing));
    require(text.size() < rest_.size());
    rest_.remove_prefix(text.size() + 1);
    return text;
  }

  static int32_t number_in(std::string_view digits, int base) {
    uint32_t number = 0;
    const auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
    require(error == std::errc() && end - digits.data() == std::ssize(digits) &&
            number <= max_code_point);
    return static_cast<int32_t>(number);
  }

  char32_t take_hexadecimal(size_t count) {
    require(rest_.size() >= count);
    const char32_t code = number_in(rest_.substr(0, count), 16);
    rest_.remove_prefix(count);
    return code;
  }

  Regex choice(int depth) {
    require(depth <= max_group_depth);
    Regex result = {Kind::choice};
    do {
      std::vector<Regex>& sequence = result.parts.emplace_back().parts;
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')')
        sequence.push_back(repeated(atom(depth)));
    } while (accept("|"));
    return result;
  }

  Regex atom(int depth) {
    if (accept("^")) return {Kind::start};
    if (accept("$")) return {Kind::end};
    if (accept("(")) return group(depth + 1);
    require(rest_.find_first_of("*+?") != 0 && !sees_count());
    const CharacterSet line_ends({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}});
    return {.kind = Kind::characters,
            .characters = accept("[")   ? character_class()
                          : accept(".") ? line_ends.complement()
                                        : CharacterSet(member())};
  }

  Regex group(int depth) {
    Regex result = {accept("?=") ? Kind::ahead : accept("?!") ? Kind::not_ahead : Kind::sequence};
    if (result.kind == Kind::sequence && accept("?") && !accept(":")) {
      require((accept("<") || accept("P<")) && rest_.find_first_of("=!") != 0);
      take_until('>');
    }
    result.parts.push_back(choice(depth));
    require(accept(")"));
    return result;
  }

  /// Any other brace is a character.
  bool sees_count() const {
    const size_t end = rest_.find_first_not_of("0123456789,", 1);
    return rest_.starts_with('{') && end > 1 && end < rest_.size() && rest_[end] == '}';
  }

  Regex repeated(Regex part) {
    Regex result = {.kind = Kind::repetition, .most = Regex::unbounded};
    if (sees_count()) {
      const std::string_view counts = take_until('}').substr(1);
      const size_t comma = counts.find(',');
      result.least = number_in(counts.substr(0, comma), 10);
      if (!counts.ends_with(',')) {
        result.most =
            comma > counts.size() ? result.least : number_in(counts.substr(comma + 1), 10);
        require(result.least <= result.most);
      }
    } else if (accept("?")) {
      result.most = 1;
    } else if (accept("+")) {
      result.least = 1;
    } else if (!accept("*")) {
      return part;
    }
    accept("?");
    result.parts.push_back(std::move(part));
    return result;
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
        require(is_single(last) && part[0].first <= last[0].first);
        part[0].second = last[0].first;
      }
      ranges.insert(ranges.end(), part.begin(), part.end());
    }
    return is_negated ? CharacterSet(ranges).complement() : CharacterSet(ranges);
  }

  const Ranges& take_property() {
    require(accept("{"));
    const std::string_view name = take_until('}');
    if (!properties_.contains(name)) {
      budget_.spend(max_code_point / 2);
      properties_[name] = with_property(name);
    }
    budget_.spend(properties_[name].size());
    return properties_[name];
  }

  char32_t take_unicode_escape() {
    const char32_t first = accept("{") ? number_in(take_until('}'), 16) : take_hexadecimal(4);
    if (first < 0xD800 || first > 0xDBFF || !accept("\\u")) return first;
    const char32_t second = take_hexadecimal(4);
    require(second >= 0xDC00 && second <= 0xDFFF);
    return 0x10000 + ((first - 0xD800) << 10) + (second - 0xDC00);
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
      case 'S': return or_opposite(white_space);
      case 'p':
      case 'P': return or_opposite(take_property());
      case 'f': letter = '\f'; break;
      case 'n': letter = '\n'; break;
      case 'r': letter = '\r'; break;
      case 't': letter = '\t'; break;
      case 'v': letter = '\v'; break;
      case 'x': letter = take_hexadecimal(2); break;
      case 'u': letter = take_unicode_escape(); break;
      default: throw Inexpressible();
    }
    return {{letter, letter}};
  }

  std::string_view rest_;
  Budget& budget_;
  std::map<std::string_view, Ranges> properties_;
};

}  // namespace

Regex parse_regex(std::string_view pattern, Budget& budget) {
  return Parser(pattern, budget).run();
}

}  // namespace ingot::grammar
