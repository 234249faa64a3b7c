#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ingot/model_source.h"
#include "text/unicode.h"

namespace ingot {

// Far above any real vocabulary, and small enough for a table indexed by id.
constexpr int64_t max_token_id = (1 << 22) - 1;

/// How SentencePiece spells a space.
constexpr std::string_view space_marker = "▁";

/// A token that is found in the text before the text is split into words.
struct AddedToken {
  std::string text;
  int32_t id = 0;
  bool normalized = false;  ///< Looked for in what the other added tokens leave, once normalized.
  bool special = false;     ///< Gives a text its structure, and is no part of what is said.
  bool takes_left_space = false;
  bool takes_right_space = false;
  bool single_word = false;
};

/// One step in rewriting a text.
struct Normalizer {
  enum class Kind { normal_form, lower_case, prepend, replace, table };

  Kind kind = Kind::normal_form;
  NormalForm form = NormalForm::nfc;
  std::string pattern;  ///< What is replaced.
  std::string content;  ///< What replaces it, or is prepended; or the table.

  bool operator==(const Normalizer&) const = default;
};

/// One step in cutting a text into words, at the matches of a pattern.
struct Splitter {
  /// What becomes of a match.
  enum class Behavior { isolated, removed, merged_with_previous, merged_with_next, contiguous };

  std::string pattern;
  Behavior behavior = Behavior::isolated;
  bool inverted = false;

  bool operator==(const Splitter&) const = default;
};

/// Which stretches of text between added tokens get a space before them, if they have none.
enum class PrefixSpace { never, first, always };
constexpr std::array<std::string_view, 3> prefix_space_names = {"never", "first", "always"};

/// The keys of tokenizer_config.json that name a token.
constexpr std::array token_roles = {"bos_token", "eos_token", "unk_token", "sep_token",
                                    "pad_token", "cls_token", "mask_token"};

enum class TokenizerModel { byte_pair, word_piece, unigram };

/// A tokenizer as its files give it, whichever their format. Text passes through it in this order.
struct TokenizerDescription {
  std::vector<AddedToken> added_tokens;
  std::vector<Normalizer> normalizers;
  bool drops_white_space = false;  ///< What lies between is then marked and split on its own.
  PrefixSpace prefix_space = PrefixSpace::never;
  bool marks_spaces = false;  ///< Replaces each with `space_marker`.
  std::vector<Splitter> splitters;

  TokenizerModel model = TokenizerModel::byte_pair;
  /// Words start as bytes, each spelled as a printable character, rather than as characters.
  bool byte_level = false;
  bool byte_fallback = false;  ///< A character with no token becomes tokens such as <0xE2>.
  std::string unknown_token;
  bool fuses_unknown = false;
  bool ignores_merges = false;  ///< For a word that is itself a token.
  std::vector<std::pair<std::string, int32_t>> vocabulary;
  std::vector<std::pair<std::string, std::string>> merges;  ///< The first is applied first.
  std::vector<double> scores;  ///< Unigram's, for each of the vocabulary.
  std::string continuation;    ///< How WordPiece spells the start of a token within a word.
  size_t max_word_length = 0;  ///< In characters. To WordPiece a longer word is unknown.

  std::vector<int32_t> leading_ids;  ///< These go around every encoded text.
  std::vector<int32_t> trailing_ids;
  std::vector<int32_t> separating_ids;  ///< These go between the two texts of a pair.
  bool marks_second = false;            ///< The second has the token type 1.

  bool decodes_space_marker = false;
  bool strips_leading_space = false;

  /// Texts by role, such as "bos_token".
  std::map<std::string, std::string> named_tokens;

  /// From two tokens with a space between them. False for any other line.
  bool add_merge(std::string_view line);

  /// Takes linear time.
  std::optional<int32_t> find_id(std::string_view text) const;

  /// The text of each token by id, which is empty where no token has the id.
  std::vector<std::string> spellings() const;
};

/// The contents of a tokenizer's files, by name.
using TokenizerFiles = std::map<std::string, std::string>;

/// Reads only the files that the tokenizer needs.
TokenizerFiles read_tokenizer_files(const ModelSource& source);

/// Also removes the folder's other tokenizer files, which could take precedence.
void write_tokenizer_files(const std::filesystem::path& folder, const TokenizerFiles& files);

/// Refuses, by name, any setting that changes ids and is not implemented. `folder` is for errors.
TokenizerDescription describe_tokenizer(const TokenizerFiles& files, const std::string& folder);

/// Those of the tokenizer with more tokens. The description has them already, as its last `count`.
TokenizerFiles with_added_tokens(TokenizerFiles files, const TokenizerDescription& description,
                                 size_t count);

/// For a tokenizer that came from no such files. It may have any part that a GGUF can give it.
TokenizerFiles tokenizer_files_of(const TokenizerDescription& description);

}  // namespace ingot
