#pragma once

#include <map>
#include <string>
#include <vector>

#include "ingot/tokenizer.h"
#include "text/grammar/schema.h"
#include "text/replies/form.h"
#include "text/replies/tools.h"

namespace ingot::replies {

/// Turns tools' schemas into GBNF in a form's notation. A value whose schema says more than the
/// notation's own rules can keep is written as JSON, which the reader takes in every notation.
class ArgumentCompiler {
 public:
  /// Both outlive this.
  ArgumentCompiler(const CallForm& form, const Tokenizer& tokenizer)
      : form_(form), tokenizer_(tokenizer) {}

  /// Returns a rule for the tool's arguments.
  std::string add(const Tool& tool);

  std::string rules() const { return json_.rules() + rules_; }
  std::vector<UnenforcedKeyword> unenforced() const;

 private:
  using Value = jinja::Value;
  struct Member {
    std::string rule;
    bool is_required = false;
  };

  std::string compile(const Value& schema, int depth);
  std::string compile_choice(const Value& choice, int depth);
  std::string compile_string(const Value& choice);
  std::string unquoted(const Value& choice, std::string_view closing);
  std::string compile_array(const Value& choice, int depth);
  /// Without any brackets.
  std::string compile_members(const Value& choice, int depth);
  std::string member(const std::string& key, const std::string& value, int depth) const;
  std::string key_gbnf(const Value& key, int depth) const;
  std::string in_any_order(std::vector<Member> members, const std::string& separator);

  std::string as_json(const Value& schema);
  std::string exactly(std::string_view text) const;
  /// The white space between a value and the tag that closes it.
  std::string padding() const;
  std::string new_name() { return "call-part" + std::to_string(name_count_++); }
  std::string define(const std::string& name, const std::vector<std::string>& choices);

  const CallForm& form_;
  const Tokenizer& tokenizer_;
  grammar::SchemaCompiler json_;
  std::string rules_;
  size_t name_count_ = 0;
  std::map<std::string, std::string> shared_;  // The names of rules that serve every tool.
  std::vector<UnenforcedKeyword> unenforced_;
  const Tool* tool_ = nullptr;
  std::map<std::string, std::string> names_;  // Of the tool's schemas, which may recur.
};

}  // namespace ingot::replies
