#pragma once

#include <array>
#include <functional>
#include <string_view>
#include <vector>

#include "text/pattern.h"
#include "text/tokenizer_description.h"

namespace ingot {

/// Finds added tokens in text: the leftmost, and of those the longest.
class AddedTokenFinder {
 public:
  explicit AddedTokenFinder(const std::vector<AddedToken>& tokens);

  /// Appends the id of each token found, and leaves what lies between them to `encode_rest`.
  void encode(std::string_view text, std::vector<int32_t>& ids,
              const std::function<void(std::string_view)>& encode_rest) const;

  /// Escapes every one of the tokens that `text` spells.
  std::string escape(std::string_view text) const;

 private:
  const AddedToken* find_at_start(std::string_view text) const;
  bool touches_word(std::string_view text, size_t begin, size_t end) const;

  std::array<std::vector<AddedToken>, 256> by_first_byte_;
  Pattern word_character_{R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}])"};
};

}  // namespace ingot
