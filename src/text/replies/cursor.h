#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace ingot::replies {

/// `maybe` asks for more text.
enum class Match : uint8_t { no, maybe, yes };

/// Within a mark, stands for any call's id. Mistral insists on nine characters.
constexpr std::string_view any_id = "example01";

/// What is still to be read of a text that may be unfinished.
struct Cursor {
  /// The answer when the text has run out.
  Match wait() const { return is_final ? Match::no : Match::maybe; }

  /// Takes `mark` from the front if it is there, whatever white space either has.
  Match take(std::string_view mark, std::string* id = nullptr);
  /// The first of them that is there.
  Match take_any(std::span<const std::string> marks, std::string* id = nullptr);
  /// The same, for just these bytes.
  Match take_exactly(std::string_view text);
  std::string_view take_bytes(size_t count);

  /// Where `mark` stands, or may be beginning; else the size. An empty one stands nowhere.
  size_t find(std::string_view mark) const;
  bool is_at(std::string_view mark) const { return !mark.empty() && rest.starts_with(mark); }

  std::string_view rest;
  bool is_final = false;  ///< No more text will follow.
};

/// How much of the start of `text` could be a tool's name, or a call's id.
size_t name_size(std::string_view text);

}  // namespace ingot::replies
