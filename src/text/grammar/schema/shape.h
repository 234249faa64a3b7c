#pragma once

#include <optional>
#include <string_view>

#include "text/grammar/schema/constraint.h"

namespace ingot::grammar {

/// Values of one type that pass some constraints, with no choice left among those.
struct Shape {
  struct Member {
    std::string_view name;
    Conjunction value;
    bool is_listed = false;  ///< Under `properties`.
    bool is_required = false;
    bool is_absent = false;

    bool operator==(const Member&) const = default;
  };

  /// One item, at `first` or later, passes.
  struct Witness {
    int64_t first;
    Literal literal;

    bool operator==(const Witness&) const = default;
  };

  /// A bound on the count of characters, items or members, and the constraint that set it.
  struct Limit {
    int64_t count;
    const Constraint* source = nullptr;

    bool operator==(const Limit& other) const { return count == other.count; }
  };

  /// Applies a constraint that offers no choice. Returns false if plainly no value is left.
  bool add(const Constraint& constraint);
  void set_least(int64_t count, const Constraint& source);
  void set_most(int64_t count, const Constraint& source);
  void leave_unenforced(const Constraint& constraint);

  /// Is added if it is new.
  Member& member(std::string_view name);
  const Member* find_member(std::string_view name) const;
  /// With what `selectors` add.
  Conjunction value_of(const Member& member) const;
  /// Whether it is written with `members` alone: it lists properties, and does not ask for others.
  bool keeps_to_members() const;
  /// Whether no other member would be valid.
  bool is_closed() const;

  Conjunction& item(size_t index);

  /// Of a string or a number: the values that pass, if a list narrows them to some.
  std::optional<jinja::List> listed_values(bool checks_formats) const;

  /// Roughly the work of copying it, or of looking through it once.
  uint64_t weight() const;

  bool operator==(const Shape&) const = default;

  Types type;
  Limit least = {0};
  Limit most = {no_limit};
  std::vector<const Constraint*> unenforced;

  Conjunction tests;  ///< Of a string or a number.

  std::vector<Member> members;
  std::vector<const Constraint*> selectors;  ///< Those that are `matching` or `additional`.
  Conjunction names;
  bool lists_properties = false;

  std::vector<Conjunction> leading;
  Conjunction other_items;
  std::vector<Witness> witnesses;
  const Constraint* unique = nullptr;
};

/// Leaves out what always holds or is already there.
void conjoin(Conjunction& conjunction, Literal literal);

/// Whether it is `false` or `{}`.
bool is_never(const Constraint& constraint);
bool is_always(const Constraint& constraint);

/// Whether a constraint that is `matching` or `additional` applies to a member.
bool selects(const Constraint& selector, std::string_view name);

}  // namespace ingot::grammar
