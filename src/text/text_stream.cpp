#include "text/text_stream.h"

#include <algorithm>

#include "core/error.h"
#include "text/utf8.h"

namespace ingot {
namespace {

/// Where the longest end of `text` that `stop` starts with begins.
size_t partial_match(std::string_view text, std::string_view stop) {
  size_t begin = text.size() - std::min(text.size(), stop.size());
  while (!stop.starts_with(text.substr(begin))) ++begin;
  return begin;
}

}  // namespace

TextStream::TextStream(std::vector<std::string> stop_strings)
    : stop_strings_(std::move(stop_strings)) {
  for (const std::string& stop : stop_strings_) {
    if (stop.empty()) fail("a stop string may not be empty");
    require_utf8(stop, "a stop string");
  }
}

std::string TextStream::push(std::string_view bytes) {
  undecoded_ += bytes;
  return release(false);
}

std::string TextStream::finish() { return release(true); }

void TextStream::decode_characters(bool at_end) {
  std::string_view rest = undecoded_;
  while (!rest.empty()) {
    const auto [kind, size_bytes, code_point] = first_character(rest);
    if (kind == Utf8Character::Kind::unfinished && !at_end) break;
    held_ += kind == Utf8Character::Kind::valid ? rest.substr(0, size_bytes) : "\xEF\xBF\xBD";
    rest.remove_prefix(size_bytes);
  }
  undecoded_.erase(0, undecoded_.size() - rest.size());
}

std::string TextStream::release(bool at_end) {
  if (stopped()) return {};
  decode_characters(at_end);

  size_t end = held_.size();
  for (const std::string& stop : stop_strings_) {
    if (held_.find(stop) >= end) continue;
    end = held_.find(stop);
    stop_string_ = stop;
  }
  if (!stopped() && !at_end) {
    for (const std::string& stop : stop_strings_) end = std::min(end, partial_match(held_, stop));
  }
  std::string text = held_.substr(0, end);
  held_.erase(0, end);
  return text;
}

}  // namespace ingot
