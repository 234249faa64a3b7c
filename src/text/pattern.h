#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace ingot {

/// A regular expression over Unicode text: PCRE2's, or in a browser JavaScript's.
class Pattern {
 public:
  explicit Pattern(std::string_view expression);

  /// The expression that matches only `text`.
  static std::string literal(std::string_view text);

  /// Visits, in order, each match and each stretch between matches. `text` must be valid UTF-8.
  void scan(std::string_view text,
            const std::function<void(std::string_view piece, bool matches)>& visit) const;

  /// The first group of the last match, or without a group that match. Not in a browser.
  std::optional<std::string_view> last_capture(std::string_view text) const;
  bool has_group() const;

 private:
  std::shared_ptr<void> code_;
};

}  // namespace ingot
