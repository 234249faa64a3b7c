#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/tokenizer_description.h"

namespace ingot {

/// The bytes that a byte-level vocabulary means by `token`, in which every byte is spelled as a
/// printable character. A token with any other character stands for itself.
std::string unspell_bytes(std::string_view token);

/// The spelling of each of the 256 bytes, in order of code point.
std::vector<std::string> byte_alphabet();

/// The byte that a token such as <0xE2> stands for.
std::optional<char> fallback_byte(std::string_view token);

/// Byte-pair encoding: a word starts as one token for each byte or character, and neighbours merge
/// in the order in which their pairs were learnt.
class BytePairEncoder {
 public:
  /// `description` has to outlive this. `name` is for errors.
  BytePairEncoder(const TokenizerDescription& description, const std::string& name);

  /// Appends the ids of `word`, which must be valid UTF-8.
  void encode(std::string_view word, std::vector<int32_t>& ids) const;

 private:
  struct Merge {
    int32_t rank;
    int32_t id;
  };

  void append_bytes(std::string_view bytes, std::vector<int32_t>& ids) const;
  void append_characters(std::string_view word, std::vector<int32_t>& ids) const;
  const Merge* find_merge(int32_t left, int32_t right) const;

  const TokenizerDescription& description_;
  std::unordered_map<std::string_view, int32_t> ids_;
  std::array<std::optional<int32_t>, 256> byte_ids_;
  std::optional<int32_t> unknown_id_;
  std::unordered_map<uint64_t, Merge> merges_;
};

}  // namespace ingot
