#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/error.h"
#include "ingot/model_source.h"

namespace ingot {

struct TokenizerDescription;
namespace grammar {
class Vocabulary;
}

struct EncodeOptions {
  /// Those that the tokenizer puts around every text, such as BOS. A chat template writes its own.
  bool add_special_tokens = true;
  /// If not 0, a text of more tokens throws TextTooLong, without being encoded to its end.
  int64_t max_tokens = 0;
};

class TextTooLong : public Error {
 public:
  using Error::Error;
};

/// Turns text into token ids and back. Copies share one vocabulary, and threads may share a copy.
class Tokenizer {
 public:
  /// From a GGUF, from tokenizer.json, or else from vocab.json with merges.txt.
  static Tokenizer load(const ModelSource& source);

  /// One token for each distinct character of `text`, in order of code point.
  static Tokenizer from_characters(std::string_view text);

  /// Byte-level BPE with GPT-2's splitting into words, learnt from `texts`. Token 0 is
  /// "<|endoftext|>". The vocabulary is smaller than asked for if no more pairs occur twice.
  static Tokenizer learn(std::span<const std::string_view> texts, int64_t vocabulary_size);

  /// With further control tokens, whose ids follow its own. One that it has already is an error.
  Tokenizer with_tokens(std::span<const std::string> texts) const;

  /// The ids that Hugging Face's `encode` gives. Text that is not UTF-8, or that has a character
  /// with no token, is an error.
  std::vector<int32_t> encode(std::string_view text, const EncodeOptions& options = {}) const;

  /// The first offset from `least` onwards where `text` can be cut without changing its ids, or
  /// else its size.
  size_t next_cut(std::string_view text, size_t least) const;

  /// The ids of `text` between two cuts, for a text that is too long to encode at once. Those of
  /// all its parts make up `encode(text)`.
  std::vector<int32_t> encode_part(std::string_view text, size_t begin, size_t end) const;

  /// Bytes that do not form a character become U+FFFD.
  std::string decode(std::span<const int32_t> ids) const;

  /// Whether `decode` drops a space at the start, which encoding would have put there.
  bool strips_leading_space() const;

  /// What one token stands for, which may be part of a character.
  std::string_view token_bytes(int32_t id) const;

  /// Whether a token, such as EOS, gives a text its structure rather than being part of it.
  bool is_special(int32_t id) const;

  /// The token that the vocabulary spells as `text`. It searches them all, so keep the answer.
  std::optional<int32_t> find(std::string_view text) const;

  /// The token that the tokenizer's own settings name as the end of a text.
  std::optional<int32_t> eos_id() const;

  /// One more than the largest id.
  int64_t vocabulary_size() const;

  /// Writes files that `load` and transformers' AutoTokenizer read.
  void save(const std::filesystem::path& folder) const;

  /// For the library's own use.
  const TokenizerDescription& description() const;
  const grammar::Vocabulary& grammar_vocabulary() const;
  size_t longest_token_bytes() const;
  /// Makes the control tokens that `text` spells plain text for `encode_pieces`.
  std::string escape(std::string_view text) const;
  /// The ids of each piece of one text. No token spans two pieces, as none spans a prompt and its
  /// reply.
  std::vector<std::vector<int32_t>> encode_pieces(std::span<const std::string_view> pieces,
                                                  const EncodeOptions& options,
                                                  bool is_escaped) const;

 private:
  struct State;
  explicit Tokenizer(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// Whether every id stands for the same bytes in both.
bool have_same_tokens(const Tokenizer& first, const Tokenizer& second);

}  // namespace ingot
