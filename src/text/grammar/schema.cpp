#include "text/grammar/schema.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/error.h"
#include "text/grammar/gbnf.h"
#include "text/grammar/schema_keywords.h"
#include "text/grammar/schema_scalars.h"
#include "text/jinja/json.h"
#include "text/utf8.h"

namespace ingot::grammar {
namespace {

using jinja::Dict;
using jinja::List;

// Joining schemas can repeat their parts, so the sizes of all that are read are added up.
constexpr size_t max_work_bytes = 256 << 20;

// White space and digits are bounded, so that a model cannot go on in them for ever. \u escapes
// leave out surrogates, so each is one character.
constexpr std::string_view common_rules = R"(
space ::= (" " | "\n" [ \t]{0,20})?
comma ::= "," space
character ::= [^"\\\x00-\x1F] | "\\" (["\\/bfnrt] | "u" ([0-9a-cefA-CEF] hex | [dD] [0-7]) hex hex)
hex ::= [0-9a-fA-F]
string ::= ["] string-end
string-end ::= character* ["]
integer ::= "0" | "-"? [1-9] [0-9]{0,15}
number ::= (integer | "-0") ("." [0-9]{1,16})? ([eE] [+-]? [0-9]{1,2})?
boolean ::= "true" | "false"
null ::= "null"
member ::= string ":" " "? value
object ::= "{" (space member (comma member)* space)? "}"
array ::= "[" (space value (comma value)* space)? "]"
value ::= object | array | string | number | boolean | null
)";

}  // namespace

SchemaCompiler::SchemaCompiler() : rules_(common_rules) {}

std::string SchemaCompiler::define(const std::string& name, std::string_view body) {
  rules_ += fmt::format("{} ::= {}\n", name, body);
  if (rules_.size() > max_gbnf_bytes)
    fail("the schema's grammar is larger than {}", format_bytes(max_gbnf_bytes));
  return name;
}

std::string SchemaCompiler::any_of(const std::vector<std::string>& choices) {
  return define(choices.empty() ? "[]" : fmt::format("{}", fmt::join(choices, " | ")));
}

void SchemaCompiler::charge(size_t size_bytes) {
  if ((work_bytes_ += size_bytes) > max_work_bytes) fail("the schema is too complex");
}

std::string SchemaCompiler::add(const Value& schema) {
  root_ = schema;
  reference_rules_.clear();
  std::string name = compile_reference("#");
  while (!undefined_references_.empty()) {
    const std::string reference = undefined_references_.back();
    undefined_references_.pop_back();
    const std::string body = compile(resolve(root_, reference), 0);
    define(reference_rules_[reference], body);
  }
  return name;
}

std::string SchemaCompiler::compile_reference(const Value& reference) {
  const auto [entry, is_new] = reference_rules_.try_emplace(reference.string(), new_name());
  if (is_new) undefined_references_.push_back(reference.string());
  return entry->second;
}

std::string SchemaCompiler::compile(const Value& whole, int depth) {
  if (depth > max_nesting) fail("the schema is nested more than {} deep", max_nesting);
  if (depth > 0 && whole["$id"].is_string())
    reject_keyword("$id", "is implemented only at the top");
  charge(whole.size_bytes());
  const Value schema = constraints_of(whole);
  if (!schema.is_true()) return "value";

  if (const Value reference = schema["$ref"]; reference.is_string()) {
    if (schema.length() == 1) return compile_reference(reference);
    return compile(intersect(without(schema, "$ref"), resolve(root_, reference.string()), "$ref"),
                   depth + 1);
  }
  if (const Value parts = schema["allOf"]; parts.is_list()) {
    Value joined = without(schema, "allOf");
    for (const Value& part : parts.list()) {
      charge(joined.size_bytes());
      // A schema holds one reference, so a second is written out.
      const bool is_second = part["$ref"].is_string() && joined["$ref"].is_string();
      joined = intersect(joined,
                         is_second ? intersect(without(part, "$ref"),
                                               resolve(root_, part["$ref"].string()), "$ref")
                                   : part,
                         "allOf");
    }
    return compile(joined, depth + 1);
  }
  for (const std::string_view keyword : {"anyOf", "oneOf"}) {
    if (schema[keyword].is_list()) return compile_choice(schema, keyword, depth);
  }

  std::vector<std::string> choices;
  if (const std::optional<List> values = listed_values(schema)) {
    for (const auto& [key, value] : schema.dict()) {
      if (key != "enum" && key != "const" && key != "type" && !values->empty()) {
        reject_keyword(key.string(), "is not implemented beside enum or const");
      }
    }
    for (const Value& value : *values) choices.push_back(literal_gbnf(jinja::to_json(value)));
  } else {
    for (const std::string& type : types_of(schema))
      choices.push_back(compile_type(schema, type, depth));
  }
  return any_of(choices);
}

std::string SchemaCompiler::compile_choice(const Value& schema, std::string_view keyword,
                                           int depth) {
  const Value shared = without(schema, keyword);
  List branches;
  std::vector<std::string> choices;
  for (const Value& part : schema[keyword].list()) {
    const Value branch = intersect(shared, part, keyword);
    choices.push_back(compile(branch, depth + 1));
    if (keyword != "oneOf") continue;
    for (const Value& earlier : branches) {
      charge(4096 + earlier.size_bytes() + branch.size_bytes());
      if (!are_disjoint(earlier, branch, root_))
        reject_keyword(keyword, "has choices that may overlap. Use anyOf.");
    }
    branches.push_back(branch);
  }
  return any_of(choices);
}

std::string SchemaCompiler::compile_type(const Value& schema, const std::string& type, int depth) {
  if (type == "object") return compile_object(schema, depth + 1);
  if (type == "array") return compile_array(schema, depth + 1);
  if (type == "string") return string_gbnf(schema);
  return type == "number" || type == "integer" ? number_gbnf(schema, type == "integer") : type;
}

std::string SchemaCompiler::compile_array(const Value& schema, int depth) {
  const int64_t least = count_of(schema, "minItems").value_or(0);
  const int64_t most = count_of(schema, "maxItems").value_or(-1);
  if (most >= 0 && least > most) return "[]";
  if (most == 0) return R"("[]")";
  std::vector<std::string> leading;
  for (const Value& item : schema["prefixItems"].items()) leading.push_back(compile(item, depth));
  const std::string other =
      schema["items"].is_undefined() ? "value" : compile(schema["items"], depth);
  if (leading.empty()) leading.push_back(other);
  if (most > 0 && std::ssize(leading) > most) leading.resize(most);

  const auto count = static_cast<int64_t>(leading.size());
  std::string rest =
      repeat_gbnf("comma " + other, std::max<int64_t>(least - count, 0), most - count);
  for (int64_t place = count - 1; place >= 0; --place) {
    rest = define(fmt::format("({} {} {} {}){}", place == 0 ? "space" : "comma", leading[place],
                              rest, place == 0 ? "space" : "", place < least ? "" : "?"));
  }
  return fmt::format(R"("[" {} "]")", rest);
}

std::string SchemaCompiler::compile_object(const Value& schema, int depth) {
  const Value additional = schema["additionalProperties"];
  const std::string other = additional.is_undefined() ? "value" : compile(additional, depth);
  Dict rules;
  if (schema["properties"].is_dict()) {
    for (const auto& [name, property] : schema["properties"].dict())
      rules.set(name, compile(property, depth));
  }
  Dict required;
  for (const Value& name : schema["required"].items()) {
    if (!name.is_string()) reject_keyword("required", "should list strings");
    if (rules.find(name) == nullptr) rules.set(name, other);
    required.set(name, true);
  }

  // Going backwards, `first` matches one or more of the members from here on, and `rest` matches
  // any of them after some other. A schema that lists properties gets others only if it asks.
  std::string first = "[]";
  std::string rest;
  if (additional.is_undefined() ? !schema["properties"].is_dict() : additional != false) {
    const std::string member = define(fmt::format(R"({} ":" " "? {})", other_names(rules), other));
    rest = fmt::format("(comma {})*", member);
    first = fmt::format("{} {}", member, rest);
  }
  for (const auto& [name, rule] : std::views::reverse(rules)) {
    const std::string member = define(
        fmt::format(R"({} " "? {})", literal_gbnf(jinja::to_json(name) + ":"), rule.string()));
    const bool is_optional = required.find(name) == nullptr;
    first = define(fmt::format("{} {} | {}", member, rest, is_optional ? first : "[]"));
    rest = define(fmt::format("(comma {}){} {}", member, is_optional ? "?" : "", rest));
  }
  return fmt::format(R"("{{" (space {} space){} "}}")", first, required.size() == 0 ? "?" : "");
}

/// Has a rule for each start of a name. Escapes, which could spell a name again, are allowed only
/// once the string has left them all.
std::string SchemaCompiler::other_names(const Dict& properties) {
  struct Start {
    std::map<char32_t, size_t> longer;
    bool is_name = false;
  };
  const CharacterSet plain = CharacterSet({{0, 0x1F}, {'"', '"'}, {'\\', '\\'}}).complement();
  std::vector<Start> starts(1);
  for (const auto& [name, rule] : properties) {
    charge(name.size_bytes() * 1024);
    size_t place = 0;
    for (const char32_t letter : to_code_points(name.string())) {
      place = starts[place].longer.try_emplace(letter, starts.size()).first->second;
      if (place == starts.size()) starts.emplace_back();
    }
    starts[place].is_name = true;
  }
  std::vector<std::string> names(starts.size());
  for (size_t place = starts.size(); place-- > 0;) {
    std::vector<std::string> choices;
    std::vector<CharacterSet::Range> taken;
    for (const auto& [letter, longer] : starts[place].longer) {
      taken.emplace_back(letter, letter);
      if (plain.contains(letter)) choices.push_back(literal_gbnf(to_utf8(letter)) + names[longer]);
    }
    choices.push_back(plain.without(CharacterSet(taken)).to_gbnf() + " string-end");
    if (!starts[place].is_name) choices.emplace_back(R"(["])");
    names[place] = any_of(choices);
  }
  return R"(["] )" + names[0];
}

}  // namespace ingot::grammar
