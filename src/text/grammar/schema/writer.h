#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>

#include "text/grammar/schema/rules.h"
#include "text/grammar/schema/shaper.h"

namespace ingot::grammar {

/// Writes the rules for one schema's constraints. Functions return GBNF that can stand in a
/// sequence.
class SchemaWriter {
 public:
  /// Once `languages` is spent, what would need another is not enforced.
  SchemaWriter(Rules& rules, Budget& shapes, Budget& languages)
      : rules_(rules), shaper_(shapes), shape_budget_(shapes), budget_(languages) {}

  std::string write(const Constraint& root);

  const std::vector<const Constraint*>& unenforced() const { return unenforced_; }

 private:
  /// The strings of a language that have no more than `most` characters.
  struct Strings {
    Language language;
    int64_t most = no_limit;
  };

  /// There is one rule for each conjunction, which is defined later, so a schema may recurse.
  std::string rule_for(const Conjunction& conjunction);
  std::string write_shape(const Shape& shape);
  void leave_unenforced(const Constraint& constraint);

  std::optional<jinja::List> listed_values(const Shape& shape);
  std::string write_scalar(const Shape& shape);
  Strings strings_of(const Shape& shape);
  std::string write_string(const Shape& shape);
  std::string write_number(const Shape& shape);
  std::string write_scientific(double low, double high);

  std::string write_array(const Shape& shape);
  std::optional<std::string> write_set(const Shape& shape);
  std::string write_item(const Shape& shape, int64_t index, unsigned witnesses);

  std::string write_object(const Shape& shape);
  std::string write_other_member(const Shape& shape, const std::vector<Strings>& names);

  Rules& rules_;
  Shaper shaper_;
  Budget& shape_budget_;
  Budget& budget_;
  std::map<Conjunction, std::string> names_;
  std::deque<Conjunction> unwritten_;
  std::map<std::string, std::string> scalars_;  // By a description of their tests.
  size_t failure_count_ = 0;  // Of constraints that were not enforced, with repeats.
  std::set<const Constraint*> reported_;
  std::vector<const Constraint*> unenforced_;
};

}  // namespace ingot::grammar
