#include "text/grammar/character_set.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace ingot::grammar {

CharacterSet::CharacterSet(std::vector<Range> ranges) {
  const auto add = [&](char32_t first, char32_t last) {
    if (first > last) return;
    if (ranges_.empty() || first > ranges_.back().second + 1) ranges_.emplace_back(first, last);
    ranges_.back().second = std::max(ranges_.back().second, last);
  };
  std::ranges::sort(ranges);
  for (const auto& [first, last] : ranges) add(first, std::min<char32_t>(last, 0xD7FF));
  for (const auto& [first, last] : ranges) add(std::max<char32_t>(first, 0xE000), last);
}

bool CharacterSet::contains(char32_t code_point) const {
  const auto range = std::ranges::lower_bound(ranges_, code_point, {}, &Range::second);
  return range != ranges_.end() && range->first <= code_point;
}

CharacterSet CharacterSet::complement() const {
  std::vector<Range> gaps;
  char32_t next = 0;
  for (const auto& [first, last] : ranges_) {
    if (first > next) gaps.emplace_back(next, first - 1);
    next = last + 1;
  }
  gaps.emplace_back(next, max_code_point);
  return CharacterSet(std::move(gaps));
}

CharacterSet CharacterSet::without(const CharacterSet& other) const {
  std::vector<Range> excluded = complement().ranges_;
  excluded.insert(excluded.end(), other.ranges_.begin(), other.ranges_.end());
  return CharacterSet(std::move(excluded)).complement();
}

std::string CharacterSet::to_gbnf() const {
  const auto spell = [](uint32_t code) {
    if (code > 0xFF) return fmt::format("\\U{:08X}", code);
    const bool is_plain = code < 0x80 && std::isalnum(static_cast<int>(code)) != 0;
    return is_plain ? std::string(1, static_cast<char>(code)) : fmt::format("\\x{:02X}", code);
  };
  std::string text = "[";
  for (const auto& [first, last] : ranges_)
    text += first == last ? spell(first) : spell(first) + "-" + spell(last);
  return text + "]";
}

}  // namespace ingot::grammar
