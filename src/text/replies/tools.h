#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

// What the notations other than JSON need to know of a tool's schema.

namespace ingot::replies {

struct Tool {
  /// The choices of a schema that lies within this tool's. References and unions are opened, and
  /// each choice has one type, unless it says more than that can keep.
  jinja::List choices_of(const jinja::Value& schema) const;
  /// The choices for one argument.
  jinja::List choices_for(const std::string& key) const;
  /// A schema within this tool's, with what its references need.
  jinja::Value standing_alone(const jinja::Value& schema) const;
  /// With only the names and types of its arguments.
  Tool loosened() const;

  std::string name;
  jinja::Value parameters = jinja::Dict{{"type", "object"}};
  bool is_strict = false;
};

/// From a JSON list in OpenAI's form.
std::vector<Tool> read_tools(std::string_view json);

/// Of a choice: its type, or nothing if it is not simple enough to have one.
std::string_view simple_type(const jinja::Value& choice);

/// As JSON Schema names it.
std::string_view type_of(const jinja::Value& value);

}  // namespace ingot::replies
