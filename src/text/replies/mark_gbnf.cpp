#include "text/replies/mark_gbnf.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <utility>

#include "text/grammar/gbnf.h"
#include "text/replies/cursor.h"
#include "text/tokenizer_description.h"
#include "text/utf8.h"
#include "text/words.h"

namespace ingot::replies {
namespace {

using grammar::CharacterSet;
using grammar::Expression;
using grammar::literal_gbnf;

/// The longest at the start of `text`, or null.
const AddedToken* tag_at(std::string_view text, const Tokenizer& tokenizer) {
  const AddedToken* found = nullptr;
  for (const AddedToken& token : tokenizer.description().added_tokens) {
    const bool is_tag = token.special || token.text.starts_with('<') || token.text.starts_with('[');
    if (!is_tag || token.text.empty() || !text.starts_with(token.text)) continue;
    if (found == nullptr || token.text.size() > found->text.size()) found = &token;
  }
  return found;
}

std::string spell_mark(std::string_view text, const Tokenizer& tokenizer, bool is_exact) {
  std::string gbnf;
  std::string plain;
  const auto add = [&](std::string_view part) {
    gbnf += fmt::format("{} {} ", literal_gbnf(std::exchange(plain, {})), part);
  };
  for (Cursor at{text}; !at.rest.empty();) {
    if (const AddedToken* token = tag_at(at.rest, tokenizer)) {
      at.take_bytes(token->text.size());
      add(fmt::format("<[{}]>", token->id));
    } else if (!is_exact && at.take_exactly(any_id) == Match::yes) {
      add("[a-zA-Z0-9]{9}");
    } else if (!is_exact && trim_start(at.rest).size() < at.rest.size()) {
      at.rest = trim_start(at.rest);
      add("call-gap");
    } else {
      plain += at.take_bytes(first_character(at.rest).size_bytes);
    }
  }
  return "(" + gbnf + literal_gbnf(plain) + ")";
}

std::string all_but(char32_t first, char32_t second) {
  return CharacterSet({{first, first}, {second, second}}).complement().to_gbnf();
}

/// Writes out a grammar of JSON strings with their quotes dropped and their escapes undone.
class Unquoter {
 public:
  Unquoter(std::vector<grammar::Rule> rules, std::string name, std::string_view mark)
      : rules_(std::move(rules)), name_(std::move(name)), is_python_(mark == "'") {
    const char32_t first = first_character(mark).code_point;
    avoided_ = CharacterSet(
        {{first, first},
         is_python_ ? CharacterSet::Range('\\', '\\') : CharacterSet::Range(first, first)});
  }

  std::string run() {
    std::string text = fmt::format("{} ::= {}\n", name_, name_of(0));
    while (!unwritten_.empty()) {
      const int32_t index = unwritten_.back();
      unwritten_.pop_back();
      const std::string body = spell(rules_[static_cast<size_t>(index)].body);
      text += fmt::format("{} ::= {}\n", name_of(index), body);
    }
    return text;
  }

 private:
  // The letters that may follow a backslash, and what they stand for. \u adds only controls.
  static constexpr std::string_view escapes = R"("\/bfnrt)";
  static constexpr std::string_view meanings = "\"\\/\b\f\n\r\t";

  std::string name_of(int32_t index) {
    if (used_.insert(index).second) unwritten_.push_back(index);
    return fmt::format("{}-{}", name_, index);
  }

  std::string spell_text(std::string_view written) {
    std::string text;
    for (const char byte : written) {
      if (std::exchange(is_escaped_, false)) {
        if (escapes.find(byte) == std::string_view::npos) return "[]";
        text += meanings[escapes.find(byte)];
      } else if (byte == '\\') {
        is_escaped_ = true;
      } else if (byte != '"') {
        text += byte;
      }
    }
    return is_python_ && text.find_first_of("'\\") != std::string::npos ? "[]" : literal_gbnf(text);
  }

  std::string spell_set(const CharacterSet& set) {
    if (!is_escaped_ && set.ranges().size() == 1 && set.ranges()[0].first == set.ranges()[0].second)
      return spell_text(to_utf8(set.ranges()[0].first));
    if (!std::exchange(is_escaped_, false)) return set.without(avoided_).to_gbnf();
    std::vector<CharacterSet::Range> ranges;
    for (size_t i = 0; i < escapes.size(); ++i) {
      if (set.contains(escapes[i])) ranges.emplace_back(meanings[i], meanings[i]);
    }
    return CharacterSet(ranges).without(avoided_).to_gbnf();
  }

  std::string spell(const Expression& expression) {
    using Kind = Expression::Kind;
    if (expression.kind == Kind::text) return spell_text(expression.text);
    if (expression.kind == Kind::characters) return spell_set(expression.characters);
    if (expression.kind == Kind::room || expression.kind == Kind::take)
      return fmt::format("<{} {}>", expression.kind == Kind::room ? "room" : "take",
                         expression.index);
    const bool was_escaped = is_escaped_;
    if (expression.kind == Kind::rule) {
      if (!was_escaped) return name_of(expression.index);
      return spell(rules_[static_cast<size_t>(expression.index)].body);
    }
    std::vector<std::string> parts;
    for (const Expression& part : expression.parts) {
      if (expression.kind == Kind::choice) is_escaped_ = was_escaped;
      parts.push_back(spell(part));
    }
    return fmt::format(
        "({}){}", fmt::join(parts, expression.kind == Kind::choice ? " | " : " "),
        expression.kind == Kind::repetition ? count_gbnf(expression.least, expression.most) : "");
  }

  std::vector<grammar::Rule> rules_;
  std::string name_;
  bool is_python_;  // Whose quotes have escapes of their own.
  CharacterSet avoided_;
  std::vector<int32_t> unwritten_;
  std::set<int32_t> used_;
  bool is_escaped_ = false;
};

}  // namespace

std::string exact_gbnf(std::string_view text, const Tokenizer& tokenizer) {
  return spell_mark(text, tokenizer, true);
}

std::string mark_gbnf(std::string_view mark, const Tokenizer& tokenizer) {
  return spell_mark(mark, tokenizer, false);
}

std::string any_mark_gbnf(std::span<const std::string> marks, const Tokenizer& tokenizer) {
  std::vector<std::string> choices;
  for (const std::string& mark : marks) choices.push_back(mark_gbnf(mark, tokenizer));
  return fmt::format("({})", fmt::join(choices, " | "));
}

std::string count_gbnf(int64_t least, int64_t most) {
  return most < 0 ? fmt::format("{{{},}}", least) : fmt::format("{{{},{}}}", least, most);
}

// The mark's first character is taken not to recur in it.
std::string bare_text_rules(const std::string& name, std::string_view mark, int64_t least,
                            int64_t most) {
  const std::u32string letters = to_code_points(mark);
  const char32_t first = letters[0];
  const std::string take = most < 0 ? "" : "<take 1>";
  // A state is how many characters there have been, up to `counted`, and how many of the mark's.
  const int64_t counted = std::min<int64_t>(least, 16);
  const auto state = [&](int64_t count, size_t i) {
    return fmt::format("{}-{}-{}", name, std::min(count, counted), i);
  };
  std::string rules = fmt::format(
      "{} ::= {}{{{}}} {} {}\n", name, all_but(first, first), least - counted,
      most < 0 ? "" : fmt::format("<room {}>", std::max<int64_t>(most - least + counted, 0)),
      state(0, 0));
  for (int64_t count = 0; count <= counted; ++count) {
    for (size_t i = 0; i < letters.size(); ++i) {
      const auto step = [&](const std::string& letter, size_t next) {
        return fmt::format(" | {} {} {}", take, letter, state(count + 1, next));
      };
      rules += fmt::format("{} ::= {}", state(count, i), count == counted ? R"("")" : "[]");
      rules += step(all_but(letters[i], first), 0) + step(literal_gbnf(to_utf8(first)), 1);
      if (i > 0 && i + 1 < letters.size()) rules += step(literal_gbnf(to_utf8(letters[i])), i + 1);
      rules += '\n';
    }
  }
  return rules;
}

std::string unquoted_rules(const std::string& rule, const std::string& rules,
                           const std::string& name, std::string_view mark) {
  return Unquoter(grammar::parse_gbnf("root ::= " + rule + "\n" + rules), name, mark).run();
}

}  // namespace ingot::replies
