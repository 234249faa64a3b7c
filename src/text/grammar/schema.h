#pragma once

#include <span>
#include <string>
#include <vector>

#include "ingot/grammar.h"
#include "text/grammar/schema/rules.h"
#include "text/jinja/value.h"

namespace ingot::grammar {

/// Turns JSON Schemas into GBNF. All that a rule matches is valid, apart from what `unenforced`
/// lists. It need not match every spelling of a valid value: members come in their order, and white
/// space and digits are bounded.
///
/// A SchemaReader makes constraints of the keywords, a Shaper multiplies out their choices, and a
/// SchemaWriter spells each shape.
class SchemaCompiler {
 public:
  /// Returns the name of a rule for `schema`, within which its references are resolved.
  std::string add(const jinja::Value& schema);

  /// The definitions of every rule so far. None is named root.
  const std::string& rules() const { return rules_.text(); }

  const std::vector<UnenforcedKeyword>& unenforced() const { return unenforced_; }

 private:
  // Each is about a second's work, for all the schemas together.
  Budget shapes_{20'000'000};
  Budget languages_{20'000'000};
  Rules rules_;
  std::vector<UnenforcedKeyword> unenforced_;
};

/// Whether a schema that is marked strict is served even so. Clients mark every schema that they
/// derive from a type, and check the reply themselves: a set forgives repeats, and the standard
/// lets a format be a mere hint.
bool suits_strict(std::span<const UnenforcedKeyword> unenforced);

/// One line for a user, which names the first few.
std::string describe(std::span<const UnenforcedKeyword> unenforced);

}  // namespace ingot::grammar
