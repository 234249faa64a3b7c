// Schemas within schemas, and the keywords that hold for every type.

#include "text/grammar/schema/reader.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "text/grammar/regex.h"

namespace ingot::grammar {
namespace {

using jinja::List;
using jinja::Value;

constexpr int latest_draft = 2020;
constexpr size_t max_constraints = 1 << 18;

int draft_of(const Value& root) {
  const std::string name = root["$schema"].to_string();
  for (int draft = 3; draft <= 7; ++draft) {
    if (name.find(fmt::format("draft-0{}", draft)) != std::string::npos) return draft;
  }
  return latest_draft;
}

int types_named(const Value& name) {
  if (name == "object") return object_type;
  if (name == "array") return array_type;
  if (name == "string") return string_type;
  if (name == "number" || name == "integer") return number_type;
  if (name == "boolean") return true_type | false_type;
  return name == "null" ? null_type : 0;
}

}  // namespace

SchemaReader::SchemaReader(const Value& root, Budget& budget)
    : budget_(budget), draft_(draft_of(root)), references_(root, draft_ <= 4 ? "id" : "$id") {
  keyword_ = "type";
  place_ = "#";
  whole_number_ = multiple(1);
  root_ = at(root, "#");
  for (; !unread_.empty(); unread_.pop_front()) {
    const auto& [schema, whole] = unread_.front();
    place_ = whole->place;
    // In the older drafts, a reference replaces all that stands beside it.
    const bool only_refers = draft_ <= 7 && !schema["$ref"].is_undefined();
    for (const auto& [key, value] : schema.dict()) {
      keyword_ = key.string();
      if (only_refers && keyword_ != "$ref") continue;
      for (const Constraint* part :
           {read_logic(schema, value), read_scalar(schema, value), read_count(value),
            read_object(schema, value), read_array(schema, value)}) {
        if (part != nullptr) whole->parts.push_back(part);
      }
    }
  }
}

const Constraint* SchemaReader::make(Constraint constraint) {
  if (constraints_.size() > max_constraints)
    fail("the schema has more than {} parts", max_constraints);
  constraint.keyword = keyword_;
  constraint.place = place_;
  return &constraints_.emplace_back(std::move(constraint));
}

const Constraint* SchemaReader::at(const Value& schema, std::string place) {
  if (schema.is_boolean()) return schema.is_true() ? make({}) : only(0);
  if (!schema.is_dict()) {
    fail("a schema should be an object or a boolean, but the one at {} is {}", place,
         schema.type_name());
  }
  const auto [entry, is_new] = by_schema_.try_emplace(&schema.dict());
  if (is_new) {
    entry->second = make({});
    constraints_.back().place = places_.emplace_back(std::move(place));
    unread_.emplace_back(schema, &constraints_.back());
  }
  return entry->second;
}

const Constraint* SchemaReader::inner(const Value& schema, std::string_view step) {
  return at(schema,
            fmt::format("{:.200}/{}{}{:.60}", place_, keyword_, step.empty() ? "" : "/", step));
}

SchemaReader::Parts SchemaReader::each_inner(const Value& schemas) {
  Parts parts;
  for (const Value& schema : list_in(schemas))
    parts.push_back(inner(schema, std::to_string(parts.size())));
  return parts;
}

void SchemaReader::reject(const Value& value) const {
  fail("the schema's {} at {} cannot be {:.80}", keyword_, place_, value.repr());
}

double SchemaReader::number_in(const Value& value) const {
  if (!value.is_number() || value.is_boolean()) reject(value);
  return value.number();
}

const std::string& SchemaReader::text_in(const Value& value) const {
  if (!value.is_string()) reject(value);
  return value.string();
}

const List& SchemaReader::list_in(const Value& value) const {
  if (!value.is_list()) reject(value);
  return value.list();
}

const jinja::Dict& SchemaReader::dict_in(const Value& value) const {
  if (!value.is_dict()) reject(value);
  return value.dict();
}

const Language* SchemaReader::language(const std::string& key,
                                       const std::function<Language()>& make_language) {
  const auto [entry, is_new] = languages_.try_emplace(key);
  try {
    if (is_new) entry->second = make_language();
  } catch (const Inexpressible&) {
    return nullptr;
  }
  return entry->second ? &*entry->second : nullptr;
}

const Language* SchemaReader::pattern(const std::string& text) {
  return language("/" + text, [&] { return language_of(text, budget_); });
}

const Constraint* SchemaReader::read_logic(const Value& schema, const Value& value) {
  if (keyword_ == "type") return read_type(value);
  if (keyword_ == "const") return one_of_values(List(1, value));
  if (keyword_ == "enum") return one_of_values(list_in(value));
  if (keyword_ == "allOf") return join(Kind::all, each_inner(value));
  if (keyword_ == "anyOf") return join(Kind::any, each_inner(value));
  if (keyword_ == "oneOf") return join(Kind::one, each_inner(value));
  if (keyword_ == "not") return join(Kind::negation, {inner(value)});
  if (keyword_ == "$ref") {
    const std::string& reference = text_in(value);
    return at(references_.follow(schema), fmt::format("{:.200}", reference));
  }
  if (keyword_ == "if") {
    const Constraint* condition = inner(value);
    const auto branch = [&](const Constraint* premise, std::string_view name) {
      if (schema[name].is_undefined()) return premise;
      return join(Kind::all, {premise, at(schema[name], fmt::format("{:.200}/{}", place_, name))});
    };
    if (schema["then"].is_undefined() && schema["else"].is_undefined()) return nullptr;
    return join(Kind::any,
                {branch(condition, "then"), branch(join(Kind::negation, {condition}), "else")});
  }
  const bool is_unenforced = keyword_ == "$dynamicRef" || keyword_ == "$recursiveRef" ||
                             (draft_ == 3 && (keyword_ == "extends" || keyword_ == "disallow" ||
                                              keyword_ == "divisibleBy"));
  return is_unenforced ? make({Kind::unenforced}) : nullptr;
}

const Constraint* SchemaReader::read_type(const Value& names) {
  const List listed = names.is_list() ? names.list() : List(1, names);
  int types = 0;
  for (const Value& name : listed) {
    if (types_named(name) == 0) reject(name);
    types |= types_named(name);
  }
  const auto has = [&](const char* name) { return std::ranges::count(listed, Value(name)) > 0; };
  if (!has("integer") || has("number")) return only(types);
  return join(Kind::all, {only(types), whole_number_});
}

const Constraint* SchemaReader::one_of_values(const List& values) {
  Parts choices = {nullptr};
  List strings;
  List numbers;
  int types = string_type | number_type;
  for (const Value& value : values) {
    if (value.is_dict() || value.is_list()) {
      choices.push_back(equal_to(value));
    } else if (value.is_boolean() || value.is_none()) {
      types |= value.is_none() ? null_type : value.is_true() ? true_type : false_type;
    } else {
      (value.is_string() ? strings : numbers).push_back(value);
    }
  }
  const auto among = [&](int type, List listed) {
    std::ranges::sort(listed, is_before);
    return make({listed.empty() ? Kind::never : Kind::listed, type, {}, std::move(listed)});
  };
  choices[0] = join(Kind::all, {only(types), among(string_type, std::move(strings)),
                                among(number_type, std::move(numbers))});
  return choices.size() == 1 ? choices[0] : join(Kind::any, choices);
}

const Constraint* SchemaReader::equal_to(const Value& container) {
  const auto count = static_cast<int64_t>(container.length());
  const int type = container.is_list() ? array_type : object_type;
  const List items = container.items();
  Parts parts;
  for (const Value& item : items)
    parts.push_back(one_of_values(List(1, container.is_list() ? item : container[item.string()])));
  Parts all = {only(type),
               make({.kind = Kind::count, .types = type, .least = count, .most = count})};
  if (container.is_list()) all.push_back(make({Kind::leading, type, parts}));
  if (container.is_dict())
    all.insert(all.end(), {make({Kind::properties, type, parts, items}), required(items)});
  return join(Kind::all, all);
}

}  // namespace ingot::grammar
