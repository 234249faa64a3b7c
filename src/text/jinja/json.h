#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace ingot::jinja {

/// `name` is for errors.
Value parse_json(std::string_view text, std::string_view name);

/// The arguments of Python's json.dumps.
struct JsonStyle {
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
  bool ensure_ascii = false;
  bool sort_keys = false;
};

std::string to_json(const Value& value, const JsonStyle& style = {});

}  // namespace ingot::jinja
