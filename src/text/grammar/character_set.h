#pragma once

#include <string>
#include <utility>
#include <vector>

namespace ingot::grammar {

constexpr char32_t max_code_point = 0x10FFFF;

/// Code points that UTF-8 can hold, so never surrogates.
class CharacterSet {
 public:
  using Range = std::pair<char32_t, char32_t>;  ///< Includes both ends.

  CharacterSet() = default;
  /// In any order, and they may overlap.
  explicit CharacterSet(std::vector<Range> ranges);

  /// In order, and apart.
  const std::vector<Range>& ranges() const { return ranges_; }

  bool contains(char32_t code_point) const;
  CharacterSet complement() const;
  CharacterSet without(const CharacterSet& other) const;

  std::string to_gbnf() const;

 private:
  std::vector<Range> ranges_;
};

}  // namespace ingot::grammar
