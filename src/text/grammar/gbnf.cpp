#include "text/grammar/gbnf.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <unordered_map>
#include <utility>

#include "core/error.h"
#include "text/tokenizer_description.h"
#include "text/utf8.h"

namespace ingot::grammar {
namespace {

using Kind = Expression::Kind;

constexpr size_t max_expressions = 1 << 19;

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), rest_(text) { rule_index("root"); }

  std::vector<Rule> run() && {
    for (skip_space(); !rest_.empty(); skip_space()) {
      if (!sees_definition()) reject("expected a rule's name and ::=");
      const int32_t index = rule_index(take_name());
      if (is_defined_[index]) reject(rules_[index].name + " is defined twice");
      is_defined_[index] = true;
      skip_space();
      expect("::=");
      Expression body = choice(0);
      rules_[index].body = std::move(body);
    }
    for (size_t index = 0; index < rules_.size(); ++index) {
      if (!is_defined_[index]) fail("the grammar does not define the rule {}", rules_[index].name);
    }
    return std::move(rules_);
  }

 private:
  [[noreturn]] void reject(std::string_view reason) const {
    fail("the grammar, line {}: {}",
         1 + std::ranges::count(text_.substr(0, text_.size() - rest_.size()), '\n'), reason);
  }

  bool accept(std::string_view symbol) {
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(symbol.size());
    return true;
  }

  void expect(std::string_view symbol) {
    if (!accept(symbol)) reject(fmt::format("expected {}", symbol));
  }

  void skip_space() {
    while (!rest_.empty() && (rest_[0] == '#' || std::isspace(rest_[0] & 0xFF) != 0)) {
      rest_.remove_prefix(rest_[0] == '#' ? std::min(rest_.find('\n'), rest_.size()) : 1);
    }
  }

  std::string_view take_name() {
    size_t size = 0;
    while (size < rest_.size() &&
           (std::isalnum(rest_[size] & 0xFF) != 0 || rest_[size] == '-' || rest_[size] == '_'))
      ++size;
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  /// A rule runs on until the next one starts, whatever its lines.
  bool sees_definition() {
    const std::string_view saved = rest_;
    const bool has_name = !take_name().empty();
    skip_space();
    return std::exchange(rest_, saved).starts_with("::=") && has_name;
  }

  int32_t rule_index(std::string_view name) {
    const auto [entry, is_new] = indices_.try_emplace(name, rules_.size());
    if (is_new) {
      rules_.push_back({std::string(name)});
      is_defined_.push_back(false);
    }
    return entry->second;
  }

  uint32_t take_number(uint32_t most, int base = 10, size_t digit_count = 0) {
    const std::string_view digits = digit_count > 0 ? rest_.substr(0, digit_count) : rest_;
    uint32_t number = 0;
    const auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
    const size_t size = end - digits.data();
    if (error != std::errc() || number > most || size < digit_count)
      reject(fmt::format("expected a number up to {}", most));
    rest_.remove_prefix(size);
    return number;
  }

  char32_t take_character() {
    const bool is_escaped = accept("\\");
    if (rest_.empty()) reject("a string or a class is not closed");
    const Utf8Character character = first_character(rest_);
    rest_.remove_prefix(character.size_bytes);
    if (!is_escaped) return character.code_point;
    switch (character.code_point) {
      case 'n': return '\n';
      case 'r': return '\r';
      case 't': return '\t';
      case 'x': return take_number(max_code_point, 16, 2);
      case 'u': return take_number(max_code_point, 16, 4);
      case 'U': return take_number(max_code_point, 16, 8);
      default:
        if (character.code_point > 0x7F || std::ispunct(character.code_point) == 0)
          reject("an escape is not known");
        return character.code_point;
    }
  }

  Expression choice(int depth) {
    if (depth > max_nesting) reject(fmt::format("it is nested more than {} deep", max_nesting));
    Expression result = {Kind::choice};
    do {
      std::vector<Expression>& sequence =
          result.parts.emplace_back(counted({Kind::sequence})).parts;
      for (skip_space(); !rest_.empty() && rest_[0] != '|' && rest_[0] != ')' && !sees_definition();
           skip_space()) {
        sequence.push_back(repeated(counted(atom(depth))));
      }
    } while (accept("|"));
    return result;
  }

  Expression counted(Expression expression) {
    if (++expression_count_ > max_expressions)
      reject(fmt::format("it has more than {} parts", max_expressions));
    return expression;
  }

  Expression atom(int depth) {
    if (accept("(")) {
      Expression inner = choice(depth + 1);
      expect(")");
      return inner;
    }
    if (accept("\"")) return literal();
    if (accept("[")) return character_class();
    if (accept(".")) return {.kind = Kind::characters, .characters = CharacterSet().complement()};
    if (accept("<[")) {
      const auto id = static_cast<int32_t>(take_number(max_token_id));
      expect("]>");
      return {.kind = Kind::token, .index = id};
    }
    if (const bool is_room = accept("<room "); is_room || accept("<take ")) {
      const auto amount = static_cast<int32_t>(take_number(max_room));
      if (!is_room && amount == 0) reject("<take 0> would never run out");
      expect(">");
      return {.kind = is_room ? Kind::room : Kind::take, .index = amount};
    }
    const std::string_view name = take_name();
    if (name.empty())
      reject(fmt::format("did not expect {:?}", to_utf8(first_character(rest_).code_point)));
    return {.kind = Kind::rule, .index = rule_index(name)};
  }

  Expression literal() {
    Expression result = {Kind::text};
    while (!accept("\"")) {
      const char32_t code_point = take_character();
      if (code_point >= 0xD800 && code_point <= 0xDFFF) reject("a string has a surrogate");
      result.text += to_utf8(code_point);
    }
    return result;
  }

  Expression character_class() {
    const bool is_negated = accept("^");
    std::vector<CharacterSet::Range> ranges;
    while (!accept("]")) {
      const char32_t first = take_character();
      ranges.emplace_back(first,
                          !rest_.starts_with("-]") && accept("-") ? take_character() : first);
      if (first > ranges.back().second) reject("a range runs backwards");
    }
    const CharacterSet listed(std::move(ranges));
    return {.kind = Kind::characters, .characters = is_negated ? listed.complement() : listed};
  }

  Expression repeated(Expression part) {
    const auto take_count = [&] {
      skip_space();
      const auto count = static_cast<int32_t>(take_number(max_repetitions));
      skip_space();
      return count;
    };
    Expression result = {.kind = Kind::repetition, .most = Expression::unbounded};
    skip_space();
    if (accept("{")) {
      result.least = result.most = take_count();
      if (accept(",")) {
        skip_space();
        result.most = rest_.starts_with('}') ? Expression::unbounded : take_count();
      }
      if (result.most != Expression::unbounded && result.most < result.least)
        reject("a range runs backwards");
      expect("}");
    } else if (accept("?")) {
      result.most = 1;
    } else if (accept("+")) {
      result.least = 1;
    } else if (!accept("*")) {
      return part;
    }
    result.parts.push_back(std::move(part));
    return result;
  }

  std::string_view text_;
  std::string_view rest_;
  std::vector<Rule> rules_;
  std::vector<bool> is_defined_;
  std::unordered_map<std::string_view, int32_t> indices_;
  size_t expression_count_ = 0;
};

}  // namespace

std::vector<Rule> parse_gbnf(std::string_view text) {
  if (text.size() > max_gbnf_bytes)
    fail("the grammar is larger than {}", format_bytes(max_gbnf_bytes));
  require_utf8(text, "the grammar");
  return Parser(text).run();
}

std::string literal_gbnf(std::string_view text) {
  std::string gbnf = "\"";
  for (const char byte : text) {
    if (byte == '"' || byte == '\\') gbnf += '\\';
    gbnf += byte;
  }
  return gbnf + '"';
}

}  // namespace ingot::grammar
