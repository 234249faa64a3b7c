#include "text/replies/tools.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <set>

#include "core/error.h"
#include "formats/key_list.h"
#include "text/chat_messages.h"
#include "text/jinja/builtins.h"
#include "text/jinja/json.h"
#include "text/words.h"

namespace ingot::replies {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Value;

// Bounds the depth of the recursion too.
constexpr int max_openings = 512;

constexpr KeyList joining = "$ref allOf anyOf oneOf not if";
constexpr KeyList constraining = R"(
    enum const properties required additionalProperties patternProperties propertyNames dependencies
    dependent* unevaluated* min* max* exclusive* multipleOf pattern format items prefixItems contains
    uniqueItems)";
constexpr std::array all_types{"string", "number", "boolean", "null", "array", "object"};

std::ptrdiff_t count_keys(const Value& schema, KeyList keys) {
  return std::ranges::count_if(schema.dict(),
                               [&](const Dict::Member& it) { return keys.has(it.first.string()); });
}

/// Undefined unless `reference` is a plain pointer to something.
Value resolve(Value target, const Value& reference) {
  if (!reference.is_string() || !reference.string().starts_with('#')) return {};
  for (std::string_view rest = std::string_view(reference.string()).substr(1); !rest.empty();) {
    const std::string_view step = rest.substr(1, rest.find('/', 1) - 1);
    rest.remove_prefix(step.size() + 1);
    const std::string key = replace_all(replace_all(step, "~1", "/"), "~0", "~");
    target =
        Value(target.is_list() ? jinja::get_item(target, std::strtoll(key.c_str(), nullptr, 10))
                               : target[key]);
  }
  return target;
}

bool allows(const Value& schema, std::string_view type) {
  const Value& types = schema["type"];
  if (types.is_undefined()) return true;
  return std::ranges::any_of(types.is_list() ? types.list() : List(1, types), [&](const Value& it) {
    return it == type || (it == "number" && type == "integer");
  });
}

/// Whether no value can match two of them.
bool are_apart(const List& choices) {
  std::set<std::string> seen;
  const bool are_values =
      std::ranges::none_of(choices, [](const Value& it) { return it["const"].is_undefined(); });
  return std::ranges::all_of(choices, [&](const Value& choice) {
    const std::string type = replace_all(simple_type(choice), "integer", "number");
    return !type.empty() && seen.insert(are_values ? choice["const"].repr() : type).second;
  });
}

List open(const Value& schema, const Value& root, int& budget);

/// Of a schema that only joins others. Nothing if it cannot be taken apart.
std::optional<List> open_joined(const Value& schema, const Value& root, int& budget) {
  List parts;
  if (const Value target = resolve(root, schema["$ref"]); !target.is_undefined())
    parts.push_back(target);
  for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
    if (schema[keyword].is_list()) parts = schema[keyword].list();
  }
  if (parts.empty() || (schema["allOf"].is_list() && parts.size() > 1)) return std::nullopt;
  List choices;
  for (const Value& part : parts) {
    for (const Value& choice : open(part, root, budget)) {
      const std::string_view type = simple_type(choice);
      if (type.empty() && !schema["type"].is_undefined()) return std::nullopt;
      if (allows(schema, type)) choices.push_back(choice);
    }
  }
  if (schema["oneOf"].is_list() && !are_apart(choices)) return std::nullopt;
  return choices;
}

List open(const Value& schema, const Value& root, int& budget) {
  if (--budget < 0)
    fail("the schema has over {} references and choices in one place", max_openings);
  if (schema.is_boolean() && !schema.is_true()) return {};
  if (!schema.is_dict()) return open(Dict(), root, budget);
  const auto constraint_count = count_keys(schema, constraining);
  if (const auto count = count_keys(schema, joining); count > 0) {
    const bool only_joins = count == 1 && constraint_count == 0;
    return (only_joins ? open_joined(schema, root, budget) : std::nullopt)
        .value_or(List(1, schema));
  }
  List choices;
  if (schema["enum"].is_list() || !schema["const"].is_undefined()) {
    for (const Value& value :
         schema["enum"].is_list() ? schema["enum"].list() : List(1, schema["const"])) {
      if (allows(schema, type_of(value)))
        choices.emplace_back(Dict{{"type", type_of(value)}, {"const", value}});
    }
    return choices;
  }
  const Value& types = schema["type"];
  for (const Value& type : types.is_list()     ? types.list()
                           : types.is_string() ? List(1, types)
                                               : List(all_types.begin(), all_types.end())) {
    choices.push_back(with(schema, "type", type));
  }
  return choices;
}

/// With every reference leading into "#/$defs/whole".
Value rebased(const Value& schema) {
  if (schema.is_list()) {
    List items;
    for (const Value& item : schema.list()) items.push_back(rebased(item));
    return items;
  }
  if (!schema.is_dict()) return schema;
  Dict members;
  for (const auto& [key, member] : schema.dict()) {
    const bool is_reference =
        key == "$ref" && member.is_string() && member.string().starts_with('#');
    if (key == "$id" && member.is_string()) continue;
    members.set(key, is_reference ? "#/$defs/whole" + member.string().substr(1) : rebased(member));
  }
  return members;
}

}  // namespace

std::string_view type_of(const Value& value) {
  if (value.is_boolean()) return "boolean";
  if (value.is_number()) return value.is_integer() ? "integer" : "number";
  if (value.is_string()) return "string";
  return value.is_list() ? "array" : value.is_dict() ? "object" : "null";
}

std::string_view simple_type(const Value& choice) {
  if (!choice["type"].is_string() || count_keys(choice, joining) > 0) return {};
  return choice["type"].string();
}

List Tool::choices_of(const Value& schema) const {
  int budget = max_openings;
  return open(schema, parameters, budget);
}

List Tool::choices_for(const std::string& key) const {
  List choices;
  for (const Value& object : choices_of(parameters)) {
    const Value& listed = object["properties"][key];
    if (listed.is_undefined() && object["properties"].is_true()) continue;
    const List own = choices_of(listed.is_undefined() ? object["additionalProperties"] : listed);
    choices.insert(choices.end(), own.begin(), own.end());
  }
  return choices.empty() ? choices_of(true) : choices;
}

Value Tool::standing_alone(const Value& schema) const {
  const Value part = rebased(schema);
  if (part == schema) return schema;
  return Dict{{"$ref", "#/$defs/part"},
              {"$defs", Dict{{"part", part}, {"whole", rebased(parameters)}}}};
}

Tool Tool::loosened() const {
  if (!parameters["properties"].is_dict()) return {name};
  Dict properties;
  for (const auto& [key, schema] : parameters["properties"].dict()) {
    const Value& type = schema["type"];
    const bool is_known = type == "integer" || std::ranges::count(all_types, type.to_string()) > 0;
    properties.set(key, is_known ? Dict{{"type", type}} : Dict());
  }
  return {name, Dict{{"type", "object"}, {"properties", properties}}};
}

std::vector<Tool> read_tools(std::string_view json) {
  const Value list = jinja::parse_json(json, "tools");
  if (!list.is_list() || !list.is_true()) fail("tools should be a list of one or more");
  std::vector<Tool> tools;
  for (const Value& tool : list.list()) {
    const Value& function = tool["function"].is_dict() ? tool["function"] : tool;
    if (!function["name"].is_string() || !function["name"].is_true()) fail("a tool has no name");
    const Value parameters = function["parameters"].is_dict()
                                 ? function["parameters"]
                                 : Dict{{"properties", Dict()}, {"additionalProperties", false}};
    tools.push_back({function["name"].string(), with(parameters, "type", "object"),
                     function["strict"].is_true()});
  }
  return tools;
}

}  // namespace ingot::replies
