#include "text/replies/argument_compiler.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/error.h"
#include "formats/key_list.h"
#include "text/grammar/gbnf.h"
#include "text/grammar/schema/formats.h"
#include "text/jinja/json.h"
#include "text/replies/cursor.h"
#include "text/replies/mark_gbnf.h"
#include "text/words.h"

namespace ingot::replies {
namespace {

using grammar::literal_gbnf;
using jinja::Value;

// So many members of an object are kept count of, with a rule for each subset of them.
constexpr size_t max_counted_members = 5;

constexpr KeyList beyond_brackets = R"(
    patternProperties propertyNames minProperties maxProperties dependencies dependent* unevaluated*
    prefixItems contains uniqueItems)";
constexpr std::string_view comma = R"("," " "?)";
constexpr std::string_view any_name = "[A-Za-z_] [A-Za-z0-9_]{0,63}";

/// Whether brackets and members are all there is to it.
bool is_plain(const Value& choice) {
  const Value& others = choice["additionalProperties"];
  if (choice["items"].is_list() ||
      (choice["properties"].is_true() && (others.is_dict() || others == true)))
    return false;
  return !simple_type(choice).empty() &&
         std::ranges::none_of(choice.dict(), [](const jinja::Dict::Member& it) {
           return beyond_brackets.has(it.first.string());
         });
}

/// So that arguments which differ only in these share their rules.
Value without_annotations(const Value& choice) {
  constexpr KeyList annotations = "description title default examples";
  jinja::Dict members;
  for (const auto& [key, value] : choice.dict()) {
    if (!annotations.has(key.string())) members.set(key, value);
  }
  return members;
}

int64_t count_or(const Value& count, int64_t fallback) {
  return count.is_number() ? static_cast<int64_t>(std::clamp(count.number(), 0.0, 1e9)) : fallback;
}

}  // namespace

std::string ArgumentCompiler::define(const std::string& name,
                                     const std::vector<std::string>& choices) {
  rules_ += fmt::format("{} ::= {}\n", name,
                        choices.empty() ? "[]" : fmt::to_string(fmt::join(choices, " | ")));
  if (rules_.size() > grammar::max_gbnf_bytes)
    fail("the tools' grammar is larger than {}", format_bytes(grammar::max_gbnf_bytes));
  return name;
}

std::string ArgumentCompiler::exactly(std::string_view text) const {
  return exact_gbnf(text, tokenizer_);
}

std::string ArgumentCompiler::padding() const {
  const std::string_view closing = form_.value_closing;
  return literal_gbnf(closing.substr(0, closing.size() - trim_start(closing).size()));
}

std::string ArgumentCompiler::add(const Tool& tool) {
  tool_ = &tool;
  names_.clear();
  if (form_.notation == Notation::json) return json_.add(tool.parameters);
  if (form_.notation == Notation::bare_keys) return compile(tool.parameters, 0);
  std::vector<std::string> choices;
  for (const Value& choice : tool.choices_of(tool.parameters)) {
    if (!is_plain(choice) && tool.is_strict)
      fail("this model's calls can be held only to `properties` and `required` at the top");
    const std::string members = compile_members(choice, 0);
    choices.push_back(form_.notation == Notation::tags ? members
                                                       : fmt::format(R"x("(" {} ")")x", members));
  }
  return define(new_name(), choices);
}

std::string ArgumentCompiler::compile(const Value& schema, int depth) {
  if (depth > grammar::max_nesting)
    fail("the schema is nested more than {} deep", grammar::max_nesting);
  const auto [entry, is_new] = names_.try_emplace(jinja::to_json(schema), new_name());
  if (!is_new) return entry->second;
  std::vector<std::string> choices;
  for (const Value& choice : tool_->choices_of(schema)) {
    choices.push_back(simple_type(choice) == "string"
                          ? compile_string(choice)
                          : fmt::format("({}) {}?", compile_choice(choice, depth), padding()));
  }
  return define(entry->second, choices);
}

std::string ArgumentCompiler::compile_choice(const Value& choice, int depth) {
  const std::string_view type = simple_type(choice);
  const Value& value = choice["const"];
  const bool is_tagged = form_.notation == Notation::tags;
  // Templates print these as Python does.
  if (type == "null") return R"("null" | "None")";
  if (type == "boolean") {
    return fmt::format("{} | {}", value == false ? "[]" : R"([tT] "rue")",
                       value == true ? "[]" : R"([fF] "alse")");
  }
  if (!type.empty() && !value.is_undefined()) return exactly(spell(form_, value));
  if (is_tagged || !is_plain(choice) || (type != "array" && type != "object"))
    return as_json(choice);
  if (type == "array") return compile_array(choice, depth);
  return fmt::format(R"("{{" {} "}}")", compile_members(choice, depth + 1));
}

std::string ArgumentCompiler::as_json(const Value& schema) {
  const Value alone = tool_->standing_alone(without_annotations(schema));
  std::string& rule = shared_["json " + jinja::to_json(alone)];
  if (rule.empty()) rule = json_.add(alone);
  return rule;
}

std::string ArgumentCompiler::unquoted(const Value& choice, std::string_view closing) {
  const Value schema = without_annotations(choice);
  std::string& name = shared_["bare " + jinja::to_json(schema)];
  if (!name.empty()) return name;
  grammar::SchemaCompiler alone;
  const std::string rule = alone.add(schema);
  std::ranges::copy(alone.unenforced(), std::back_inserter(unenforced_));
  name = new_name();
  rules_ += unquoted_rules(rule, alone.rules(), name, closing);
  return name;
}

std::vector<UnenforcedKeyword> ArgumentCompiler::unenforced() const {
  std::vector<UnenforcedKeyword> all = json_.unenforced();
  all.insert(all.end(), unenforced_.begin(), unenforced_.end());
  return all;
}

std::string ArgumentCompiler::compile_string(const Value& choice) {
  const Value& value = choice["const"];
  const int64_t least = count_or(choice["minLength"], 0);
  const int64_t most = count_or(choice["maxLength"], -1);
  const bool has_shape =
      choice["pattern"].is_string() || grammar::find_format(choice["format"].to_string());
  if (form_.notation == Notation::python) {
    if (value.is_string())
      return literal_gbnf(value.repr()) + " | " + literal_gbnf(jinja::to_json(value));
    if (has_shape) return fmt::format(R"({} | "'" {} "'")", as_json(choice), unquoted(choice, "'"));
    constexpr std::string_view letter = R"(([^'\\] | "\\" ['"\\nrt]))";
    return fmt::format(
        R"({} | "'" {}{{{}}} {} "'")", as_json(choice), letter, least,
        grammar::repeated(letter, most < 0 ? INT64_MAX : std::max<int64_t>(most - least, 0)));
  }
  const std::string_view closing = trim(form_.value_closing);
  std::string text;
  if (value.is_string()) {
    text = literal_gbnf(value.string());
  } else if (has_shape) {
    text = unquoted(choice, closing);
  } else {
    text = fmt::format("call-text-{}-{}", least, most);
    if (shared_.emplace(text, text).second) rules_ += bare_text_rules(text, closing, least, most);
  }
  // The reader drops a padding, so a string that has to be just so has to have one.
  const bool is_free = !value.is_string() && !has_shape && least == 0 && most < 0;
  if (form_.notation == Notation::tags) return is_free ? text : text + " " + padding();
  return fmt::format("{0} {1} {0}", exactly(closing), text);
}

std::string ArgumentCompiler::compile_array(const Value& choice, int depth) {
  const int64_t least = count_or(choice["minItems"], 0);
  const int64_t most = count_or(choice["maxItems"], -1);
  if (most == 0) return R"("[]")";
  const std::string item =
      compile(choice["items"].is_undefined() ? true : choice["items"], depth + 1);
  return fmt::format(R"("[" ({0} ({1} {0}){2}){3} "]")", item, comma,
                     count_gbnf(std::max<int64_t>(least - 1, 0), most - 1), least == 0 ? "?" : "");
}

/// An undefined `key` stands for any.
std::string ArgumentCompiler::key_gbnf(const Value& key, int depth) const {
  const bool is_quoted = form_.notation == Notation::python && depth > 0;
  if (key.is_undefined()) {
    const std::string_view name = R"(([^"'\\\x00-\x1F]{0,64}))";
    return is_quoted ? fmt::format(R"(("'" {0} "'" | ["] {0} ["]))", name)
           : form_.notation == Notation::bare_keys
               ? fmt::format(R"(({} | ["] {} ["]))", any_name, name)
               : std::string(any_name);
  }
  const std::string& name = key.string();
  const bool is_word = !name.empty() && name_size(name) == name.size();
  if (form_.notation == Notation::tags || (is_word && !is_quoted)) return literal_gbnf(name);
  return fmt::format("({} | {})", literal_gbnf(key.repr()), literal_gbnf(jinja::to_json(key)));
}

std::string ArgumentCompiler::member(const std::string& key, const std::string& value,
                                     int depth) const {
  if (form_.notation == Notation::tags) {
    return fmt::format("{} {} {} {} {}", mark_gbnf(form_.key_opening, tokenizer_), key,
                       exactly(form_.value_opening), value,
                       exactly(trim_start(form_.value_closing)));
  }
  const bool is_named = form_.notation == Notation::python && depth == 0;
  return fmt::format("{} {} {}", key, is_named ? R"("=")" : R"(":" " "?)", value);
}

std::string ArgumentCompiler::compile_members(const Value& choice, int depth) {
  const Value others =
      choice["additionalProperties"].is_undefined() ? true : choice["additionalProperties"];
  jinja::Dict properties =
      choice["properties"].is_dict() ? choice["properties"].dict() : jinja::Dict();
  const jinja::List required =
      choice["required"].is_list() ? choice["required"].list() : jinja::List();
  for (const Value& key : required) {
    if (properties.find(key) == nullptr) properties.set(key.string(), others);
  }
  std::vector<jinja::Dict::Member> listed(properties.begin(), properties.end());
  // That is the order in which its template writes them.
  if (form_.notation == Notation::bare_keys)
    std::ranges::sort(listed, {}, [](const auto& it) { return it.first.string(); });

  std::vector<Member> members;
  const auto add_member = [&](const Value& key, const Value& schema, bool is_required) {
    const std::string value = compile(schema, depth + 1);
    members.push_back(
        {define(new_name(), {member(key_gbnf(key, depth), value, depth)}), is_required});
  };
  for (const auto& [key, schema] : listed)
    add_member(key, schema, std::ranges::count(required, key) > 0);
  const std::string separator(form_.notation == Notation::tags ? "" : comma);
  const bool lists_them =
      choice["properties"].is_true() ||
      (choice["properties"].is_dict() && choice["additionalProperties"].is_undefined());
  if (lists_them || others == false) return in_any_order(std::move(members), separator);
  add_member({}, others, false);
  members.back().rule =
      define(new_name(), {fmt::format("{0} ({1} {0})*", members.back().rule, separator)});
  return in_any_order(std::move(members), separator);
}

/// Optional members beyond those that are counted may repeat. If the required ones are too many
/// to count, they keep their order among themselves.
std::string ArgumentCompiler::in_any_order(std::vector<Member> members,
                                           const std::string& separator) {
  std::ranges::stable_partition(members, &Member::is_required);
  const auto required_count =
      static_cast<size_t>(std::ranges::count_if(members, &Member::is_required));
  const bool is_ordered = required_count > max_counted_members;
  const size_t counted =
      is_ordered ? required_count : std::min(members.size(), max_counted_members);
  // A state is how many have been written if they are ordered, and else which.
  const size_t state_count = is_ordered ? counted + 1 : size_t{1} << counted;
  const std::string name = new_name();
  const auto rest = [&](size_t state, std::string_view before) {
    const size_t needed = is_ordered ? counted : (size_t{1} << required_count) - 1;
    return fmt::format("({} {}-{}){}", before, name, state, (state & needed) == needed ? "?" : "");
  };
  std::vector<std::string> spare;
  for (size_t i = counted; i < members.size(); ++i) spare.push_back(members[i].rule);
  const std::string any_spare = define(new_name(), spare);
  for (size_t state = 0; state < state_count; ++state) {
    std::vector<std::string> choices;
    if (!spare.empty()) choices.push_back(any_spare + " " + rest(state, separator));
    for (size_t i = 0; i < counted; ++i) {
      if (is_ordered ? i != state : (state >> i & 1) != 0) continue;
      choices.push_back(members[i].rule + " " +
                        rest(is_ordered ? i + 1 : state | size_t{1} << i, separator));
    }
    define(fmt::format("{}-{}", name, state), choices);
  }
  return rest(0, "");
}

}  // namespace ingot::replies
