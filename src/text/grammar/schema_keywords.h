#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

// What a JSON Schema's keywords mean, apart from how a grammar says it.

namespace ingot::grammar {

/// Throws "the schema's KEYWORD " followed by `reason`.
[[noreturn]] void reject_keyword(std::string_view keyword, std::string_view reason);

/// Only the keywords that constrain. Refuses one that is not implemented or has the wrong type.
jinja::Value constraints_of(const jinja::Value& schema);

jinja::Value without(const jinja::Value& schema, std::string_view keyword);

/// The schema of what is valid under both. `keyword`, which joins them, is refused if they overlap
/// in a way that one schema cannot say.
jinja::Value intersect(const jinja::Value& first, const jinja::Value& second,
                       std::string_view keyword);

/// Follows a JSON pointer such as "#/$defs/name".
jinja::Value resolve(const jinja::Value& root, const std::string& reference);

/// The types that a schema allows. "number" includes "integer".
std::vector<std::string> types_of(const jinja::Value& schema);

/// The values that enum and const list, less those of other types. Nothing if it has neither.
std::optional<jinja::List> listed_values(const jinja::Value& schema);

/// True only if no value is valid under both: by type, by listed values, or by those of a property
/// that both require.
bool are_disjoint(const jinja::Value& first, const jinja::Value& second, const jinja::Value& root);

/// A length or a count of items.
std::optional<int32_t> count_of(const jinja::Value& schema, std::string_view keyword);

}  // namespace ingot::grammar
