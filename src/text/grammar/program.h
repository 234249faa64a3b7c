#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "text/grammar/character_set.h"

namespace ingot::grammar {

/// A rule's body.
struct Expression {
  enum class Kind { text, characters, token, rule, room, take, sequence, choice, repetition };
  static constexpr int32_t unbounded = -1;

  Kind kind = Kind::sequence;
  std::string text;
  CharacterSet characters;
  int32_t index = 0;  ///< Of the token or the rule; or the amount of room.
  std::vector<Expression> parts;
  int32_t least = 0;
  int32_t most = 0;
};

struct Rule {
  std::string name;
  Expression body;
};

struct Step {
  enum class Kind : uint8_t {
    bytes,   ///< Takes a byte from `low` to `high`.
    token,   ///< Takes the token whose id is `other`.
    fork,    ///< Goes on at both `next` and `other`.
    call,    ///< Matches rule number `other` first.
    room,    ///< Sets the room to `other`. A call at the end of a rule hands the room on.
    take,    ///< Needs a room of `other`, at least 1, and lessens it by one.
    finish,  ///< Returns from a rule.
    end,     ///< The text is whole.
    dead,    ///< No text leads from here to the rule's finish.
  };

  Kind kind;
  int32_t next = 0;
  int32_t other = 0;
  uint8_t low = 0;
  uint8_t high = 0;

  bool operator==(const Step&) const = default;
};

/// A grammar over bytes, with a nondeterministic automaton for each rule.
struct Program {
  static constexpr int32_t finish = 0;
  static constexpr int32_t end = 1;

  std::vector<Step> steps;
  /// Each rule's first step. A rule comes before all that it can call without taking a byte.
  std::vector<int32_t> entries;
  int32_t start = 0;
  /// No step tells apart the bytes of one class.
  std::array<uint8_t, 256> byte_classes{};
  int32_t largest_take = 0;

  bool operator==(const Program&) const = default;
};

/// The first rule is the whole text. Refuses left recursion, and a grammar that matches nothing.
Program compile(const std::vector<Rule>& rules);

}  // namespace ingot::grammar
