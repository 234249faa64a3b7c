#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace ingot::grammar {

/// Turns JSON Schemas into GBNF. All that a rule matches is valid, but it need not match all that
/// is valid: properties come in their order, and white space and digits are bounded.
class SchemaCompiler {
 public:
  SchemaCompiler();

  /// Returns the name of a rule for `schema`, within which its references are resolved.
  std::string add(const jinja::Value& schema);

  /// The definitions of every rule so far. None is named root.
  const std::string& rules() const { return rules_; }

 private:
  using Value = jinja::Value;

  /// Each returns GBNF that can stand in a sequence. `depth` counts the schemas around this one.
  std::string compile(const Value& whole, int depth);
  std::string compile_reference(const Value& reference);
  std::string compile_choice(const Value& schema, std::string_view keyword, int depth);
  std::string compile_type(const Value& schema, const std::string& type, int depth);
  std::string compile_array(const Value& schema, int depth);
  std::string compile_object(const Value& schema, int depth);
  std::string other_names(const jinja::Dict& properties);

  std::string new_name() { return "part-" + std::to_string(name_count_++); }
  std::string define(std::string_view body) { return define(new_name(), body); }
  std::string define(const std::string& name, std::string_view body);
  std::string any_of(const std::vector<std::string>& choices);
  void charge(size_t size_bytes);

  std::string rules_;
  size_t name_count_ = 0;
  size_t work_bytes_ = 0;
  Value root_;
  std::map<std::string, std::string> reference_rules_;
  std::vector<std::string> undefined_references_;
};

}  // namespace ingot::grammar
