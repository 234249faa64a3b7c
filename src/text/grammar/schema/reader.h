#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "text/grammar/schema/constraint.h"
#include "text/grammar/schema/references.h"

namespace ingot::grammar {

/// Turns a schema of any draft into constraints, which last as long as this does. A keyword whose
/// value is malformed is refused by name, and one that no draft has constrains nothing.
class SchemaReader {
 public:
  /// `budget` is for patterns, which once it is spent are not enforced.
  SchemaReader(const jinja::Value& root, Budget& budget);

  const Constraint* root() const { return root_; }

 private:
  using Value = jinja::Value;
  using Kind = Constraint::Kind;
  using Parts = std::vector<const Constraint*>;

  /// Of the keyword that is being read.
  const Constraint* make(Constraint constraint);
  const Constraint* join(Kind kind, Parts parts) {
    return make({kind, all_types, std::move(parts)});
  }
  const Constraint* only(int types) { return make({Kind::never, all_types & ~types}); }
  /// For a schema within that keyword. It is filled in later.
  const Constraint* inner(const Value& schema, std::string_view step = {});
  const Constraint* at(const Value& schema, std::string place);
  Parts each_inner(const Value& schemas);

  [[noreturn]] void reject(const Value& value) const;
  // Each rejects another type.
  double number_in(const Value& value) const;
  const std::string& text_in(const Value& value) const;
  const jinja::List& list_in(const Value& value) const;
  const jinja::Dict& dict_in(const Value& value) const;

  /// Null if it is Inexpressible.
  const Language* language(const std::string& key, const std::function<Language()>& make_language);
  const Language* pattern(const std::string& text);

  // Each gives null for a keyword that is not its own, or that constrains nothing.
  const Constraint* read_logic(const Value& schema, const Value& value);
  const Constraint* read_scalar(const Value& schema, const Value& value);
  const Constraint* read_count(const Value& value);
  const Constraint* read_object(const Value& schema, const Value& value);
  const Constraint* read_array(const Value& schema, const Value& value);

  const Constraint* read_type(const Value& names);
  const Constraint* read_dependencies(const Value& value);
  const Constraint* required(const Value& names);
  const Constraint* multiple(const Value& divisor);
  const Constraint* one_of_values(const jinja::List& values);
  const Constraint* equal_to(const Value& container);

  Budget& budget_;
  int draft_;
  References references_;
  std::deque<Constraint> constraints_;
  std::deque<std::string> places_;
  std::map<const jinja::Dict*, const Constraint*> by_schema_;
  std::deque<std::pair<Value, Constraint*>> unread_;
  std::map<std::string, std::optional<Language>> languages_;
  std::string_view keyword_;
  std::string_view place_;
  const Constraint* whole_number_ = nullptr;  // One for all, so that it is seen to oppose itself.
  const Constraint* root_ = nullptr;
};

}  // namespace ingot::grammar
