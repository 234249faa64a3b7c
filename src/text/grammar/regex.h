#pragma once

#include <string_view>
#include <vector>

#include "text/grammar/language.h"

// ECMAScript's regular expressions, over code points. One that is malformed, or that looks back,
// refers back or asks for a word's edge, is Inexpressible.

namespace ingot::grammar {

struct Regex {
  enum class Kind { characters, sequence, choice, repetition, start, end, ahead, not_ahead };
  static constexpr int32_t unbounded = -1;

  Kind kind = Kind::sequence;
  std::vector<Regex> parts;
  CharacterSet characters;
  int32_t least = 0;
  int32_t most = 0;
};

Regex parse_regex(std::string_view pattern, Budget& budget);

/// The texts in which `pattern` finds a match.
Language language_of(std::string_view pattern, Budget& budget);

}  // namespace ingot::grammar
