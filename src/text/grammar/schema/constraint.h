#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/grammar/language.h"
#include "text/jinja/value.h"

namespace ingot::grammar {

/// The kinds of JSON value, as bits of a set.
enum Types : uint8_t {
  object_type = 1,
  array_type = 2,
  string_type = 4,
  number_type = 8,
  true_type = 16,
  false_type = 32,
  null_type = 64,
  all_types = 127,
};

constexpr int64_t no_limit = INT64_MAX;

/// What a keyword of any draft demands of a value. Constraints may refer to each other in circles.
struct Constraint {
  enum class Kind : uint8_t {
    // Of `parts`:
    all,
    any,
    one,
    negation,

    never,       ///< No value of `types` passes.
    unenforced,  ///< Whether a value passes is not known.
    listed,      ///< It is among `values`, which are in order.
    count,       ///< It has from `least` to `most` characters, items or members.
    bound,       ///< It lies on `side` of `values[0]`.
    multiple,    ///< Of `values[0]`, so that its decimal text is in `languages[0]`.
    pattern,     ///< It is in `languages[0]`.
    format,      ///< The same, with at most `most` characters. See `find_format`.

    properties,  ///< A member named `values[i]` passes `parts[i]`.
    required,    ///< It has the members that `values` names.
    matching,    ///< Members whose names are in `languages[0]` pass `parts[0]`.
    additional,  ///< So do those in none of `languages`, and not among `values`, which are in
                 ///< order.
    names,       ///< Each member's name passes `parts[0]`.

    leading,   ///< Item i passes `parts[i]`.
    items,     ///< Those from `least` on pass `parts[0]`.
    contains,  ///< One does.
    unique,
  };

  Kind kind = Kind::all;
  int types = all_types;  ///< Values of other types pass.
  std::vector<const Constraint*> parts;
  jinja::List values;
  std::vector<const Language*> languages;
  int64_t least = 0;
  int64_t most = no_limit;
  int side = 0;  ///< 1 for above, and -1 for below.
  bool is_exclusive = false;

  // For the report of what is not enforced:
  std::string_view keyword;
  std::string_view place;
};

/// A constraint, or its opposite.
struct Literal {
  const Constraint* constraint;
  bool is_negated = false;

  auto operator<=>(const Literal&) const = default;
};

/// All of them hold. Their order is that in which an object's members are written.
using Conjunction = std::vector<Literal>;

/// The order of a list of strings, or of numbers.
inline bool is_before(const jinja::Value& first, const jinja::Value& second) {
  return first.compare(second) < 0;
}

}  // namespace ingot::grammar
