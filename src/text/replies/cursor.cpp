#include "text/replies/cursor.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "text/words.h"

namespace ingot::replies {

size_t name_size(std::string_view text) {
  const auto end = std::ranges::find_if(text, [](unsigned char letter) {
    return std::isalnum(letter) == 0 && letter != '_' && letter != '-' && letter != '.';
  });
  return static_cast<size_t>(end - text.begin());
}

Match Cursor::take(std::string_view mark, std::string* id) {
  std::string_view text = rest;
  std::string_view found_id;
  for (mark = trim(mark); !mark.empty(); mark = trim_start(mark)) {
    text = trim_start(text);
    if (text.empty()) return wait();
    if (mark.starts_with(any_id)) {
      found_id = text.substr(0, name_size(text));
      if (found_id.size() == text.size()) return wait();
      text.remove_prefix(found_id.size());
      mark.remove_prefix(any_id.size());
      continue;
    }
    if (text[0] != mark[0]) return Match::no;
    text.remove_prefix(1);
    mark.remove_prefix(1);
  }
  rest = text;
  if (id != nullptr) *id = found_id;
  return Match::yes;
}

Match Cursor::take_any(std::span<const std::string> marks, std::string* id) {
  for (const std::string& mark : marks) {
    if (const Match match = take(mark, id); match != Match::no) return match;
  }
  return Match::no;
}

Match Cursor::take_exactly(std::string_view text) {
  if (!rest.starts_with(text)) return text.starts_with(rest) ? wait() : Match::no;
  rest.remove_prefix(text.size());
  return Match::yes;
}

std::string_view Cursor::take_bytes(size_t count) {
  return std::exchange(rest, rest.substr(count)).substr(0, count);
}

size_t Cursor::find(std::string_view mark) const {
  if (mark.empty()) return rest.size();
  if (const size_t found = rest.find(mark); found != std::string_view::npos) return found;
  size_t begin = rest.size() - (is_final ? 0 : std::min(rest.size(), mark.size()));
  while (!mark.starts_with(rest.substr(begin))) ++begin;
  return begin;
}

}  // namespace ingot::replies
