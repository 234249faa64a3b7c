#pragma once

#include <string>
#include <string_view>

#include "text/jinja/value.h"

// GBNF for JSON's numbers and strings. Each result can stand in a sequence, and may use the rules
// that `SchemaCompiler` starts with.

namespace ingot::grammar {

std::string number_gbnf(const jinja::Value& schema, bool is_integer);
std::string string_gbnf(const jinja::Value& schema);

/// For what lies between the quotes of a JSON string in which a regular expression finds a match.
std::string pattern_gbnf(std::string_view pattern);

/// `most` is negative if there is no limit.
std::string repeat_gbnf(std::string_view part, int64_t least, int64_t most);

}  // namespace ingot::grammar
