#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "text/grammar/language.h"

namespace ingot::grammar {

/// A growing text of GBNF, which starts with the rules for any JSON. Functions return a rule's
/// name.
class Rules {
 public:
  /// GBNF that matches nothing.
  static constexpr const char* nothing = "[]";

  Rules();

  const std::string& text() const { return text_; }

  std::string new_name() { return "p-" + std::to_string(name_count_++); }
  void define(const std::string& name, std::string_view body);
  /// Equal bodies share a rule.
  std::string rule_for(const std::string& body);
  std::string any_of(const std::vector<std::string>& choices);

  /// The texts of a language that have at most `most` characters: bare, or as JSON strings.
  std::string texts_of(const Language& language, int64_t most, bool is_quoted);

 private:
  std::string in_string(const CharacterSet& characters);

  std::string text_;
  size_t name_count_ = 0;
  std::unordered_map<std::string, std::string> by_body_;
  std::map<std::vector<CharacterSet::Range>, std::string> by_set_;
};

/// Any number of `part`, up to `most`. It sets its rule's room.
std::string repeated(std::string_view part, int64_t most);

}  // namespace ingot::grammar
