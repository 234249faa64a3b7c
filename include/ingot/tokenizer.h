#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/model_source.h"

namespace ingot {

/// Turns text into token ids and back. Copies share one vocabulary, and threads may share a copy.
class Tokenizer {
 public:
  /// From tokenizer.json, or else from vocab.json with merges.txt.
  static Tokenizer load(const ModelSource& source);

  /// One token for each distinct character of `text`, in order of code point.
  static Tokenizer from_characters(std::string_view text);

  /// The ids that Hugging Face's `encode` gives. Text that is not UTF-8, or that has a character
  /// with no token, is an error.
  std::vector<int32_t> encode(std::string_view text) const;

  /// Bytes that do not form a character become U+FFFD.
  std::string decode(std::span<const int32_t> ids) const;

  /// What one token stands for, which may be part of a character.
  std::string_view token_bytes(int32_t id) const;

  /// One more than the largest id.
  int64_t vocabulary_size() const;

  /// Writes files that `load` and transformers' AutoTokenizer read.
  void save(const std::filesystem::path& folder) const;

 private:
  struct State;
  explicit Tokenizer(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace ingot
