#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ingot {

/// Turns tokens' bytes into text that is safe to show: whole characters, and nothing from a stop
/// string onwards. Bytes that cannot form a character become U+FFFD.
class TextStream {
 public:
  explicit TextStream(std::vector<std::string> stop_strings = {});

  /// Returns the text that is now certain, and holds back what the next bytes may change.
  std::string push(std::string_view bytes);

  /// Returns what was held back.
  std::string finish();

  bool stopped() const { return !stop_string_.empty(); }
  /// The one that was found.
  const std::string& stop_string() const { return stop_string_; }

 private:
  void decode_characters(bool at_end);
  std::string release(bool at_end);

  std::vector<std::string> stop_strings_;
  std::string undecoded_;
  std::string held_;
  std::string stop_string_;
};

}  // namespace ingot
