#include "text/grammar/schema_keywords.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/error.h"
#include "text/grammar/gbnf.h"
#include "text/words.h"

namespace ingot::grammar {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Value;

struct Keyword {
  std::string_view name;
  bool (Value::*has_type)() const = nullptr;
  std::string_view group;  ///< Keywords of one group change each other's meaning.
};

constexpr auto implemented = std::to_array<Keyword>({
    {"type"},
    {"const"},
    {"enum", &Value::is_list},
    {"$ref", &Value::is_string},
    {"allOf", &Value::is_list},
    {"anyOf", &Value::is_list},
    {"oneOf", &Value::is_list},
    {"properties", &Value::is_dict, "object"},
    {"additionalProperties", nullptr, "object"},
    {"required", &Value::is_list},
    {"prefixItems", &Value::is_list, "array"},
    {"items", nullptr, "array"},
    {"minItems", &Value::is_integer},
    {"maxItems", &Value::is_integer},
    {"minLength", &Value::is_integer},
    {"maxLength", &Value::is_integer},
    {"pattern", &Value::is_string},
    {"format", &Value::is_string},
    {"minimum", &Value::is_number},
    {"maximum", &Value::is_number},
    {"exclusiveMinimum", &Value::is_number},
    {"exclusiveMaximum", &Value::is_number},
});

/// The rest of the standard's constraints. It says that keywords which it lacks constrain nothing.
constexpr auto refused = std::to_array<std::string_view>(
    {"not", "if", "dependencies", "dependentRequired", "dependentSchemas", "patternProperties",
     "propertyNames", "minProperties", "maxProperties", "unevaluatedProperties", "unevaluatedItems",
     "additionalItems", "contains", "uniqueItems", "multipleOf", "$dynamicRef", "$recursiveRef"});

constexpr auto type_names = std::to_array<std::string_view>(
    {"object", "array", "string", "number", "boolean", "null", "integer"});

bool allows(const std::vector<std::string>& types, std::string_view type) {
  return std::ranges::count(types, type) > 0 || (type == "integer" && allows(types, "number"));
}

std::string_view type_of(const Value& value) {
  if (value.is_boolean()) return "boolean";
  if (value.is_number()) return std::floor(value.number()) == value.number() ? "integer" : "number";
  return value.is_dict()     ? "object"
         : value.is_list()   ? "array"
         : value.is_string() ? "string"
                             : "null";
}

List common_types(const Value& first, const Value& second) {
  const std::vector<std::string> first_types = types_of(first);
  const std::vector<std::string> second_types = types_of(second);
  List common;
  for (const std::string_view type : type_names) {
    if (allows(first_types, type) && allows(second_types, type)) common.emplace_back(type);
  }
  return common;
}

bool has_group(const Value& schema, std::string_view group) {
  return std::ranges::any_of(implemented, [&](const Keyword& keyword) {
    return keyword.group == group && !schema[keyword.name].is_undefined();
  });
}

/// It drops what stands beside a reference, and so may allow more.
Value followed(Value schema, const Value& root) {
  for (int hop = 0; hop < max_nesting && schema["$ref"].is_string(); ++hop)
    schema = resolve(root, schema["$ref"].string());
  return schema;
}

bool have_disjoint_values(const Value& first, const Value& second) {
  const std::optional<List> first_values = listed_values(first);
  const std::optional<List> second_values = listed_values(second);
  if (common_types(first, second).empty()) return true;
  if (!first_values || !second_values || first_values->size() * second_values->size() > 10'000)
    return false;
  return std::ranges::find_first_of(*first_values, *second_values) == first_values->end();
}

}  // namespace

void reject_keyword(std::string_view keyword, std::string_view reason) {
  fail("the schema's {} {}", keyword, reason);
}

Value constraints_of(const Value& schema) {
  if (schema.is_boolean()) return schema.is_true() ? Dict() : Dict{{"enum", List()}};
  if (!schema.is_dict())
    fail("a schema should be an object or a boolean, but one is {}", schema.type_name());
  Dict constraints;
  for (const auto& [key, value] : schema.dict()) {
    const std::string& name = key.string();
    if (std::ranges::count(refused, name) > 0 && !(name == "uniqueItems" && value == false))
      reject_keyword(name, "is not implemented");
    const auto* keyword = std::ranges::find(implemented, name, &Keyword::name);
    if (keyword == implemented.end()) continue;
    const bool is_wrong =
        keyword->has_type != nullptr && (value.is_boolean() || !(value.*keyword->has_type)());
    if (is_wrong || (name == "items" && value.is_list()))
      reject_keyword(name, fmt::format("cannot be {}", value.type_name()));
    constraints.set(key, value);
  }
  return constraints;
}

Value without(const Value& schema, std::string_view keyword) {
  Dict rest;
  for (const auto& [key, value] : schema.dict()) {
    if (key.string() != keyword) rest.set(key, value);
  }
  return rest;
}

Value intersect(const Value& first, const Value& second, std::string_view keyword) {
  const Value ours = constraints_of(first);
  const Value theirs = constraints_of(second);
  Dict both = ours.dict();
  for (const auto& [key, value] : theirs.dict()) {
    const std::string& name = key.string();
    const std::string_view group = std::ranges::find(implemented, name, &Keyword::name)->group;
    const Value other = ours[name];
    if (name == "type") {
      both.set(key, common_types(ours, theirs));
    } else if (name == "required" && other.is_list()) {
      List names = other.list();
      names.insert(names.end(), value.list().begin(), value.list().end());
      both.set(key, names);
    } else if (group.empty() ? other.is_undefined() || other.repr() == value.repr()
                             : !has_group(ours, group)) {
      both.set(key, value);
    } else {
      reject_keyword(
          keyword, fmt::format("joins schemas that overlap in {}, which is not implemented", name));
    }
  }
  return both;
}

Value resolve(const Value& root, const std::string& reference) {
  if (reference != "#" && !reference.starts_with("#/"))
    reject_keyword("$ref", fmt::format("{:?} should start with #/", reference));
  Value target = root;
  for (std::string_view rest = std::string_view(reference).substr(1); !rest.empty();) {
    const std::string_view part = rest.substr(1, rest.find('/', 1) - 1);
    rest.remove_prefix(1 + part.size());
    size_t place = std::string::npos;
    std::from_chars(part.data(), part.data() + part.size(), place);
    target = target.is_list() && place < target.length()
                 ? Value(target.list()[place])
                 : target[replace_all(replace_all(part, "~1", "/"), "~0", "~")];
    if (target["$id"].is_string()) reject_keyword("$id", "is implemented only at the top");
  }
  if (target.is_undefined()) reject_keyword("$ref", fmt::format("{:?} leads nowhere", reference));
  return target;
}

std::vector<std::string> types_of(const Value& schema) {
  const Value type = schema["type"];
  if (type.is_undefined()) return {type_names.begin(), type_names.end() - 1};
  std::vector<std::string> types;
  for (const Value& name : type.is_list() ? type.list() : List(1, type)) {
    if (!name.is_string() || std::ranges::count(type_names, name.string()) == 0) {
      reject_keyword("type", fmt::format("cannot be {:.80}", name.repr()));
    }
    if (!allows(types, name.string())) types.push_back(name.string());
  }
  return types;
}

std::optional<List> listed_values(const Value& schema) {
  const Value constant = schema["const"];
  if (constant.is_undefined() && !schema["enum"].is_list()) return std::nullopt;
  List values = schema["enum"].is_list() ? schema["enum"].list() : List(1, constant);
  const std::vector<std::string> types = types_of(schema);
  const std::string only = constant.repr();
  std::erase_if(values, [&](const Value& value) {
    return !allows(types, type_of(value)) || (!constant.is_undefined() && value.repr() != only);
  });
  return values;
}

bool are_disjoint(const Value& first, const Value& second, const Value& root) {
  const Value ours = followed(first, root);
  const Value theirs = followed(second, root);
  if (have_disjoint_values(ours, theirs)) return true;
  if (common_types(ours, theirs) != List(1, "object") || !ours["required"].is_list()) return false;
  Dict required;
  for (const Value& name : ours["required"].list()) required.set(name, false);
  return std::ranges::any_of(theirs["required"].items(), [&](const Value& name) {
    const auto property = [&](const Value& schema) {
      return followed(schema["properties"][name.to_string()], root);
    };
    const Value* is_compared = required.find(name);
    if (is_compared == nullptr || is_compared->is_true()) return false;
    required.set(name, true);
    return have_disjoint_values(property(ours), property(theirs));
  });
}

std::optional<int32_t> count_of(const Value& schema, std::string_view keyword) {
  if (schema[keyword].is_undefined()) return std::nullopt;
  const int64_t count = schema[keyword].integer();
  if (count < 0 || (count > max_repetitions && keyword.starts_with("min"))) {
    reject_keyword(keyword, fmt::format("should be from 0 to {}", max_repetitions));
  }
  return std::min<int64_t>(count, max_repetitions);
}

}  // namespace ingot::grammar
