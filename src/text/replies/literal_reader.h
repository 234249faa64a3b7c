#pragma once

#include <string>
#include <vector>

#include "text/replies/cursor.h"

namespace ingot::replies {

/// Turns one value into JSON while it is being written. It may be JSON, a Python literal, a Python
/// call's named arguments, or have bare keys.
class LiteralReader {
 public:
  /// `quote` is a further mark around strings, within which nothing is escaped.
  explicit LiteralReader(std::string quote = {}) : quote_(std::move(quote)) {}

  /// Takes what is certain, and appends it to `json`. Gives `yes` when the value is whole.
  Match read(Cursor& at, std::string& json);

 private:
  enum class Next : uint8_t { value, key, colon, comma };
  struct Bracket {
    char closing;
    bool is_object;
  };

  Match read_punctuation(Cursor& at, std::string& json);
  Match read_item(Cursor& at, std::string& json);
  Match read_word(Cursor& at, std::string& json);
  Match read_string(Cursor& at, std::string& json);
  void begin_item(std::string& json);
  void end_item() { next_ = next_ == Next::key ? Next::colon : Next::comma; }

  std::string quote_;
  std::vector<Bracket> open_;
  std::string string_end_;  // Empty outside a string.
  Next next_ = Next::value;
  bool owes_comma_ = false;  // Python allows one before a closing bracket, and JSON does not.
};

/// Appends `text` as the inside of a JSON string.
void append_escaped(std::string& json, std::string_view text);

}  // namespace ingot::replies
