#include "text/grammar/schema/rules.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "text/grammar/gbnf.h"
#include "text/jinja/json.h"
#include "text/utf8.h"

namespace ingot::grammar {
namespace {

// White space and digits are bounded, so that a model cannot go on in them for ever, and exponents
// so that a number is finite. An escaped surrogate has its partner, and the two are one character.
constexpr std::string_view common_rules = R"(
space ::= (" " | "\n" [ \t]{0,20})?
comma ::= "," space
character ::= [^"\\\x00-\x1F] | "\\" (["\\/bfnrt] | "u" (unit | [dD] [89abAB] hex hex "\\u" [dD] [c-fC-F]) hex hex)
unit ::= [0-9a-cefA-CEF] hex | [dD] [0-7]
hex ::= [0-9a-fA-F]
string ::= ["] string-end
string-end ::= character* ["]
integer ::= "0" | "-"? [1-9] [0-9]{0,31}
decimals ::= "." [0-9]{1,30}
number ::= (integer | "-0") decimals? ([eE] [+-]? [0-9]{1,2})? | "-"? [1-9] decimals? [eE] [+-]? ([12] [0-9] [0-9] | "30" [0-7])
boolean ::= "true" | "false"
null ::= "null"
member ::= string ":" " "? value
object ::= "{" (space member (comma member)* space)? "}"
array ::= "[" (space value (comma value)* space)? "]"
value ::= object | array | string | number | boolean | null
)";

}  // namespace

Rules::Rules() : text_(common_rules) {}

void Rules::define(const std::string& name, std::string_view body) {
  text_ += fmt::format("{} ::= {}\n", name, body);
  if (text_.size() > max_gbnf_bytes)
    fail("the schema's grammar is larger than {}", format_bytes(max_gbnf_bytes));
}

std::string Rules::rule_for(const std::string& body) {
  const auto [entry, is_new] = by_body_.try_emplace(body);
  if (is_new) define(entry->second = new_name(), body);
  return entry->second;
}

std::string Rules::any_of(const std::vector<std::string>& choices) {
  return choices.empty() ? nothing : rule_for(fmt::format("{}", fmt::join(choices, " | ")));
}

/// Each character has one spelling, so no escape can spell a text that is excluded.
std::string Rules::in_string(const CharacterSet& characters) {
  const CharacterSet escaped({{0, 0x1F}, {'"', '"'}, {'\\', '\\'}});
  const CharacterSet plain_ascii = CharacterSet({{0, 0x7F}}).without(escaped);
  const CharacterSet others = characters.without(plain_ascii);
  if (others.ranges().empty()) return characters.to_gbnf();

  const auto [entry, is_new] = by_set_.try_emplace(others.ranges());
  if (is_new) {
    std::vector<std::string> escapes = {nothing};
    for (char32_t letter = 0; letter <= '\\'; ++letter) {
      if (!others.contains(letter)) continue;
      const std::string json = jinja::to_json(to_utf8(letter));
      escapes.push_back(literal_gbnf(json.substr(2, json.size() - 3)));
    }
    entry->second = rule_for(
        fmt::format(R"({} | "\\" {})", others.without(escaped).to_gbnf(), any_of(escapes)));
  }
  return rule_for(fmt::format("{} | {}", characters.without(others).to_gbnf(), entry->second));
}

/// A character is offered only if the room that is left can hold the shortest ending after it.
std::string Rules::texts_of(const Language& language, int64_t most, bool is_quoted) {
  const std::vector<int32_t> distances = language.distances();
  if (distances[0] == Language::never || distances[0] > most) return nothing;
  const bool is_limited = most <= max_room;
  const std::string quote = is_quoted ? R"(["])" : R"("")";
  const std::string name = new_name();
  for (size_t state = 0; state < distances.size(); ++state) {
    if (distances[state] == Language::never) continue;
    const auto& [is_final, edges] = language.states()[state];
    const bool takes_all =
        is_final && edges.size() == 1 && edges[0].target == static_cast<int32_t>(state);
    std::vector<std::string> choices;
    for (const auto& [target, characters] : language.moves(state)) {
      if (distances[target] == Language::never) continue;
      choices.push_back(fmt::format(
          "{}{} {}-{}", is_limited ? fmt::format("<take {}>", distances[target] + 1) : "",
          !is_quoted  ? characters.to_gbnf()
          : takes_all ? "character"
                      : in_string(characters),
          name, target));
    }
    if (is_final) choices.push_back(quote);
    define(fmt::format("{}-{}", name, state), fmt::format("{}", fmt::join(choices, "|")));
  }
  define(name,
         fmt::format("{} {} {}-0", quote, is_limited ? fmt::format("<room {}>", most) : "", name));
  return name;
}

std::string repeated(std::string_view part, int64_t most) {
  return most > max_room ? fmt::format("({})*", part)
                         : fmt::format("<room {}> (<take 1> {})*", most, part);
}

}  // namespace ingot::grammar
