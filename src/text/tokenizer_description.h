#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "ingot/model_source.h"

namespace ingot {

/// A token that is found in the text before the text is split into words.
struct AddedToken {
  std::string text;
  int32_t id = 0;
  bool normalized = false;  ///< Looked for only in what the other added tokens leave.
};

/// A tokenizer as its files give it, whichever their format.
struct TokenizerDescription {
  /// Words start as bytes, each spelled as a printable character, rather than as characters.
  bool byte_level = false;
  bool splits_words = false;  ///< With GPT-2's pattern.
  bool add_prefix_space = false;

  std::vector<std::pair<std::string, int32_t>> vocabulary;
  std::vector<std::pair<std::string, std::string>> merges;  ///< The first is applied first.
  std::vector<AddedToken> added_tokens;
  std::vector<int32_t> leading_ids;  ///< These go around every encoded text.
  std::vector<int32_t> trailing_ids;
};

/// The contents of a tokenizer's files, by name.
using TokenizerFiles = std::map<std::string, std::string>;

/// Reads only the files that the tokenizer needs.
TokenizerFiles read_tokenizer_files(const ModelSource& source);

/// Also removes the folder's other tokenizer files, which could take precedence.
void write_tokenizer_files(const std::filesystem::path& folder, const TokenizerFiles& files);

/// The files of a tokenizer with one token for each distinct character of `text`.
TokenizerFiles character_tokenizer_files(std::string_view text);

/// Refuses, by name, any setting that changes ids and is not implemented. `folder` is for errors.
TokenizerDescription describe_tokenizer(const TokenizerFiles& files, const std::string& folder);

}  // namespace ingot
