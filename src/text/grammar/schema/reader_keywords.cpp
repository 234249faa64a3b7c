// The keywords that hold for one type.

#include <algorithm>
#include <array>
#include <cmath>

#include "text/grammar/schema/formats.h"
#include "text/grammar/schema/numbers.h"
#include "text/grammar/schema/reader.h"

namespace ingot::grammar {
namespace {

using jinja::List;
using jinja::Value;

/// Whether other schemas apply to the same value, and so may evaluate its members or items.
bool applies_others(const Value& schema) {
  return std::ranges::any_of(std::array{"$ref", "$dynamicRef", "$recursiveRef", "allOf", "anyOf",
                                        "oneOf", "if", "dependentSchemas", "contains"},
                             [&](const char* keyword) { return !schema[keyword].is_undefined(); });
}

}  // namespace

const Constraint* SchemaReader::read_scalar(const Value& schema, const Value& value) {
  if (keyword_ == "pattern" || keyword_ == "format") {
    const std::string& text = text_in(value);
    const std::optional<Format> format = keyword_ == "format" ? find_format(text) : Format{text};
    const Language* texts = format ? pattern(format->pattern) : nullptr;
    if (texts == nullptr) return make({Kind::unenforced, string_type});
    return make({.kind = keyword_ == "format" ? Kind::format : Kind::pattern,
                 .types = string_type,
                 .languages = {texts},
                 .most = format->max_length});
  }
  if (keyword_ == "multipleOf") {
    if (number_in(value) <= 0) reject(value);
    return multiple(value);
  }
  const bool is_lower = keyword_ == "minimum" || keyword_ == "exclusiveMinimum";
  if (!is_lower && keyword_ != "maximum" && keyword_ != "exclusiveMaximum") return nullptr;
  // In draft 4 and OpenAPI 3.0, exclusion is a flag beside the bound.
  const Value& flag = schema[is_lower ? "exclusiveMinimum" : "exclusiveMaximum"];
  if (&value == &flag && flag.is_boolean()) return nullptr;
  number_in(value);
  return make({.kind = Kind::bound,
               .types = number_type,
               .values = List(1, value),
               .side = is_lower ? 1 : -1,
               .is_exclusive = &value == &flag || (flag.is_boolean() && flag.is_true())});
}

const Constraint* SchemaReader::multiple(const Value& divisor) {
  const Language* texts =
      language(decimal_text(divisor), [&] { return multiples_of(divisor, budget_); });
  if (texts == nullptr) return make({Kind::unenforced, number_type});
  return make({Kind::multiple, number_type, {}, List(1, divisor), {texts}});
}

const Constraint* SchemaReader::read_count(const Value& value) {
  const bool is_least = keyword_.starts_with("min");
  if (!is_least && !keyword_.starts_with("max")) return nullptr;
  const std::string_view what = keyword_.substr(3);
  if (what != "Length" && what != "Items" && what != "Properties") return nullptr;
  const double number = number_in(value);
  if (number < 0 || std::floor(number) != number) reject(value);
  const auto count = static_cast<int64_t>(std::min(number, 1e18));
  return make({.kind = Kind::count,
               .types = what == "Length"  ? string_type
                        : what == "Items" ? array_type
                                          : object_type,
               .least = is_least ? count : 0,
               .most = is_least ? no_limit : count});
}

const Constraint* SchemaReader::required(const Value& names) {
  for (const Value& name : list_in(names)) text_in(name);
  return make({Kind::required, object_type, {}, names.list()});
}

const Constraint* SchemaReader::read_dependencies(const Value& value) {
  Parts all;
  for (const auto& [name, needed] : dict_in(value)) {
    const Constraint* present = required(List(1, name));
    const Constraint* then = needed.is_list() ? required(needed) : inner(needed, name.string());
    all.push_back(make({Kind::any,
                        object_type,
                        {join(Kind::negation, {present}), join(Kind::all, {present, then})}}));
  }
  return join(Kind::all, all);
}

const Constraint* SchemaReader::read_object(const Value& schema, const Value& value) {
  // Draft 3 marks a property with `required`, which speaks of the object around it.
  if (keyword_ == "required" && value.is_boolean())
    return value.is_true() ? make({Kind::unenforced}) : nullptr;
  if (keyword_ == "required") return required(value);
  if (keyword_ == "propertyNames") return make({Kind::names, object_type, {inner(value)}});
  if (keyword_ == "dependencies" || keyword_ == "dependentRequired" ||
      keyword_ == "dependentSchemas")
    return read_dependencies(value);
  Parts parts;
  if (keyword_ == "properties") {
    for (const auto& [name, property] : dict_in(value))
      parts.push_back(inner(property, name.string()));
    return make({Kind::properties, object_type, parts, value.items()});
  }
  if (keyword_ == "patternProperties") {
    for (const auto& [text, property] : dict_in(value)) {
      const Language* names = pattern(text.string());
      parts.push_back(make({names == nullptr ? Kind::unenforced : Kind::matching,
                            object_type,
                            {inner(property, text.string())},
                            {},
                            {names}}));
    }
    return join(Kind::all, parts);
  }
  if (keyword_ == "unevaluatedProperties") {
    if (value == true || !schema["additionalProperties"].is_undefined()) return nullptr;
    if (applies_others(schema)) return make({Kind::unenforced, object_type});
  } else if (keyword_ != "additionalProperties") {
    return nullptr;
  }
  const auto names_in = [&](std::string_view keyword) {
    return schema[keyword].is_dict() ? schema[keyword].items() : List();
  };
  Constraint others = {Kind::additional, object_type, {inner(value)}, names_in("properties")};
  std::ranges::sort(others.values, is_before);
  for (const Value& text : names_in("patternProperties")) {
    others.languages.push_back(pattern(text.string()));
    if (others.languages.back() != nullptr) continue;
    // Any name may be one that the pattern allows.
    return join(Kind::all, {make({Kind::unenforced, object_type}),
                            make({Kind::additional, object_type, {make({})}})});
  }
  return make(std::move(others));
}

const Constraint* SchemaReader::read_array(const Value& schema, const Value& value) {
  // Before 2020, the leading items were a list under `items`, and the others `additionalItems`.
  const bool is_old = schema["items"].is_list();
  if (keyword_ == "prefixItems" || (keyword_ == "items" && is_old))
    return make({Kind::leading, array_type, each_inner(value)});
  if (keyword_ == "uniqueItems") {
    if (!value.is_boolean()) reject(value);
    return value.is_true() ? make({Kind::unique, array_type}) : nullptr;
  }
  if (keyword_ == "contains") {
    const Value& least = schema["minContains"];
    const bool has_most = !schema["maxContains"].is_undefined();
    if (!has_most && least == 0) return nullptr;
    const bool is_plain = !has_most && (least.is_undefined() || least == 1);
    return make({is_plain ? Kind::contains : Kind::unenforced, array_type, {inner(value)}});
  }
  const std::string_view others = is_old ? "additionalItems" : "items";
  if (keyword_ == "unevaluatedItems") {
    if (value == true || !schema[others].is_undefined()) return nullptr;
    if (applies_others(schema)) return make({Kind::unenforced, array_type});
  } else if (keyword_ != others) {
    return nullptr;
  }
  const Value& leading = schema[is_old ? "items" : "prefixItems"];
  return make({.kind = Kind::items,
               .types = array_type,
               .parts = {inner(value)},
               .least = leading.is_list() ? std::ssize(leading.list()) : 0});
}

}  // namespace ingot::grammar
