#pragma once

#include <ctime>
#include <string_view>

#include "text/jinja/value.h"

// What a template can do with values. Each takes time in proportion to the sizes of its operands
// and its result, which the interpreter counts.

namespace ingot::jinja {

Value apply_operator(std::string_view symbol, const Value& left, const Value& right);
Value get_item(const Value& object, const Value& key);
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);

/// A method, or else a member.
Value get_attribute(const Value& object, std::string_view name);

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments);
bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments);

/// Whether a filter uses its arguments again for each item.
bool maps_items(std::string_view filter);

/// `now` is what strftime_now shows.
Dict global_functions(std::time_t now);

/// As std::string_view::find, but in linear time.
size_t find_text(std::string_view text, std::string_view part, size_t offset = 0);

/// As markup, with the characters that HTML reserves escaped unless it is that already.
Value escape_html(const Value& value);

/// Python's % on strings, for %s, %d and %r.
std::string format_percent(std::string_view format, const List& values);

}  // namespace ingot::jinja
