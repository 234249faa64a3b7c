#pragma once

#include <cstdint>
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

/// Byte-pair encoding: a word starts as one token for each byte or character, and neighbours merge
/// in the order in which their pairs were learnt.
class BytePairEncoder {
 public:
  /// `name` is for errors.
  BytePairEncoder(const TokenizerDescription& description, const std::string& name);

  /// Appends the ids of `word`, which must be valid UTF-8.
  void encode(std::string_view word, std::vector<int32_t>& ids) const;

 private:
  struct Merge {
    int32_t rank;
    int32_t id;
  };

  void append_alphabet(std::string_view word, std::vector<int32_t>& ids) const;
  const Merge* find_merge(int32_t left, int32_t right) const;

  bool byte_level_;
  std::unordered_map<char32_t, int32_t> alphabet_;  // By byte, or by code point.
  std::unordered_map<uint64_t, Merge> merges_;
};

}  // namespace ingot
