#include "text/replies/literal_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "ingot/error.h"
#include "text/jinja/json.h"
#include "text/utf8.h"
#include "text/words.h"

namespace ingot::replies {
namespace {

constexpr size_t none = std::string_view::npos;

/// Empty unless it is a number, a boolean or null.
std::string_view word_as_json(std::string_view word) {
  if (word == "True") return "true";
  if (word == "False") return "false";
  if (word == "None") return "null";
  try {
    jinja::parse_json(word, "a word");
    return word;
  } catch (const Error&) {
    return {};
  }
}

/// From its backslash. As in Python, one that starts no escape stands for itself.
Match read_escape(Cursor& at, std::string& json) {
  if (at.rest.size() < 2) return at.wait();
  const char letter = at.rest[1];
  const size_t digit_count = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  if (at.rest.size() < 2 + digit_count && !at.is_final) return Match::maybe;
  const std::string_view digits = at.rest.substr(2, digit_count);
  uint32_t code = 0;
  const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
  const bool has_code = digit_count > 0 && end == digits.data() + digit_count && code <= 0x10FFFF;
  if (letter == '\'') {
    json += at.take_bytes(2).back();
  } else if (std::string_view(R"("\/bfnrt)").find(letter) != none) {
    json += at.take_bytes(2);
  } else if (has_code) {
    json += code > 0xFFFF ? to_utf8(code) : fmt::format("\\u{:04x}", code);
    at.take_bytes(2 + digit_count);
  } else {
    append_escaped(json, at.take_bytes(1));
  }
  return Match::yes;
}

}  // namespace

void append_escaped(std::string& json, std::string_view text) {
  for (const char byte : text) {
    if (const size_t found = std::string_view("\"\\\n\r\t").find(byte); found != none) {
      json += {'\\', "\"\\nrt"[found]};
    } else if (static_cast<unsigned char>(byte) < 0x20) {
      json += fmt::format("\\u{:04x}", int{byte});
    } else {
      json += byte;
    }
  }
}

Match LiteralReader::read(Cursor& at, std::string& json) {
  while (!open_.empty() || next_ != Next::comma) {
    const Match match = string_end_.empty() ? read_punctuation(at, json) : read_string(at, json);
    if (match != Match::yes) return match;
  }
  return Match::yes;
}

Match LiteralReader::read_punctuation(Cursor& at, std::string& json) {
  at.rest = trim_start(at.rest);
  if (at.rest.empty()) return at.wait();
  const char mark = at.rest[0];
  const bool in_object = !open_.empty() && open_.back().is_object;
  const bool in_member = next_ == Next::colon || (in_object && next_ == Next::value);
  if (!open_.empty() && mark == open_.back().closing && !in_member) {
    json += in_object ? '}' : ']';
    open_.pop_back();
    owes_comma_ = false;
    next_ = Next::comma;
  } else if (next_ == Next::colon) {
    if (mark != ':' && mark != '=') return Match::no;
    json += ": ";
    next_ = Next::value;
  } else if (next_ == Next::comma) {
    if (mark != ',') return Match::no;
    owes_comma_ = true;
    next_ = in_object ? Next::key : Next::value;
  } else {
    return read_item(at, json);
  }
  at.take_bytes(1);
  return Match::yes;
}

void LiteralReader::begin_item(std::string& json) {
  if (std::exchange(owes_comma_, false)) json += ", ";
}

Match LiteralReader::read_item(Cursor& at, std::string& json) {
  for (const std::string_view quote : std::array<std::string_view, 3>{quote_, "\"", "'"}) {
    const Match match = quote.empty() ? Match::no : at.take_exactly(quote);
    if (match == Match::no) continue;
    if (match == Match::maybe) return match;
    begin_item(json);
    json += '"';
    string_end_ = quote;
    return match;
  }
  const size_t kind = std::string_view("{[(").find(at.rest[0]);
  if (kind == none) return read_word(at, json);
  if (next_ == Next::key || open_.size() + 1 >= jinja::max_value_depth) return Match::no;
  // The outermost parentheses are a call's, and any others a tuple's.
  const bool is_object = kind == 0 || (kind == 2 && open_.empty());
  begin_item(json);
  json += is_object ? '{' : '[';
  open_.push_back({"}])"[kind], is_object});
  next_ = is_object ? Next::key : Next::value;
  at.take_bytes(1);
  return Match::yes;
}

Match LiteralReader::read_word(Cursor& at, std::string& json) {
  const bool is_key = next_ == Next::key;
  const size_t size = std::min(
      at.rest.find_first_of(is_key ? ":=,{}()\"\n" : ",:{}[]()<\"' \t\r\n"), at.rest.size());
  if (size == at.rest.size() && !at.is_final) return Match::maybe;
  const std::string_view written = at.rest.substr(0, size);
  const std::string_view word = is_key ? trim_end(written) : word_as_json(written);
  if (word.empty()) return Match::no;
  begin_item(json);
  json += is_key ? "\"" : "";
  append_escaped(json, word);
  json += is_key ? "\"" : "";
  at.take_bytes(size);
  end_item();
  return Match::yes;
}

Match LiteralReader::read_string(Cursor& at, std::string& json) {
  const size_t size = string_end_ == quote_
                          ? at.find(quote_)
                          : std::min(at.rest.find_first_of(string_end_ + '\\'), at.rest.size());
  append_escaped(json, at.take_bytes(size));
  if (at.rest.starts_with('\\')) return read_escape(at, json);
  if (!at.is_at(string_end_)) return at.wait();
  at.take_bytes(std::exchange(string_end_, {}).size());
  json += '"';
  end_item();
  return Match::yes;
}

}  // namespace ingot::replies
