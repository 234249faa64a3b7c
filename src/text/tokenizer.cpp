#include "ingot/tokenizer.h"

#include <algorithm>
#include <array>
#include <optional>

#include "core/error.h"
#include "text/byte_pair.h"
#include "text/pattern.h"
#include "text/text_stream.h"
#include "text/tokenizer_description.h"
#include "text/utf8.h"

namespace ingot {
namespace {

// GPT-2's. It says \p{WSpace} for \s, which in PCRE2 also matches U+180E.
constexpr std::string_view word_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\p{WSpace}\p{L}\p{N}]+)"
    R"(|\p{WSpace}+(?!\P{WSpace})|\p{WSpace}+)";

/// Finds added tokens in text: the leftmost, and of those the longest.
class AddedTokenFinder {
 public:
  AddedTokenFinder(const std::vector<AddedToken>& tokens, bool normalized) {
    for (const AddedToken& token : tokens) {
      if (token.normalized == normalized) by_first_byte_[token.text[0] & 0xFF].push_back(token);
    }
    for (auto& group : by_first_byte_) {
      std::ranges::sort(group, std::greater(), [](const auto& token) { return token.text.size(); });
    }
  }

  /// Appends the id of each token found, and leaves what lies between them to `encode_rest`.
  template <typename EncodeRest>
  void encode(std::string_view text, std::vector<int32_t>& ids,
              const EncodeRest& encode_rest) const {
    for (size_t offset = 0; offset < text.size();) {
      const AddedToken* token = find_at_start(text.substr(offset));
      if (token == nullptr) {
        ++offset;
        continue;
      }
      if (offset > 0) encode_rest(text.substr(0, offset));
      ids.push_back(token->id);
      text.remove_prefix(offset + token->text.size());
      offset = 0;
    }
    if (!text.empty()) encode_rest(text);
  }

 private:
  const AddedToken* find_at_start(std::string_view text) const {
    for (const AddedToken& token : by_first_byte_[text[0] & 0xFF]) {
      if (text.starts_with(token.text)) return &token;
    }
    return nullptr;
  }

  std::array<std::vector<AddedToken>, 256> by_first_byte_;
};

std::vector<std::string> bytes_by_id(const TokenizerDescription& description) {
  std::vector<std::string> table;
  const auto set = [&](size_t id, std::string bytes) {
    if (id >= table.size()) table.resize(id + 1);
    table[id] = std::move(bytes);
  };
  for (const auto& [token, id] : description.vocabulary) {
    set(id, description.byte_level ? unspell_bytes(token) : token);
  }
  for (const AddedToken& token : description.added_tokens) set(token.id, token.text);
  return table;
}

}  // namespace

struct Tokenizer::State {
  State(TokenizerFiles source_files, const std::string& name)
      : files(std::move(source_files)),
        description(describe_tokenizer(files, name)),
        encoder(description, name),
        token_bytes(bytes_by_id(description)) {
    if (description.splits_words) words.emplace(word_pattern);
  }

  void encode_ordinary(std::string_view text, std::vector<int32_t>& ids) const {
    std::string spaced;
    if (description.add_prefix_space && !text.starts_with(' ')) {
      spaced = " " + std::string(text);
      text = spaced;
    }
    const auto encode_word = [&](std::string_view word) { encoder.encode(word, ids); };
    words ? words->split(text, encode_word) : encode_word(text);
  }

  TokenizerFiles files;
  TokenizerDescription description;
  BytePairEncoder encoder;
  std::vector<std::string> token_bytes;
  AddedTokenFinder raw_tokens{description.added_tokens, false};
  AddedTokenFinder normalized_tokens{description.added_tokens, true};
  std::optional<Pattern> words;
};

Tokenizer Tokenizer::load(const ModelSource& source) {
  return Tokenizer(std::make_shared<State>(read_tokenizer_files(source), source.name()));
}

Tokenizer Tokenizer::from_characters(std::string_view text) {
  return Tokenizer(std::make_shared<State>(character_tokenizer_files(text), "characters"));
}

std::vector<int32_t> Tokenizer::encode(std::string_view text) const {
  require_utf8(text, "the text");
  std::vector<int32_t> ids = state_->description.leading_ids;
  state_->raw_tokens.encode(text, ids, [&](std::string_view stretch) {
    state_->normalized_tokens.encode(
        stretch, ids, [&](std::string_view ordinary) { state_->encode_ordinary(ordinary, ids); });
  });
  const std::vector<int32_t>& trailing = state_->description.trailing_ids;
  ids.insert(ids.end(), trailing.begin(), trailing.end());
  return ids;
}

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  TextStream stream;
  std::string text;
  for (const int32_t id : ids) text += stream.push(token_bytes(id));
  return text + stream.finish();
}

std::string_view Tokenizer::token_bytes(int32_t id) const {
  if (id < 0 || id >= vocabulary_size()) {
    fail("token id {} is outside the tokenizer's vocabulary of {}", id, vocabulary_size());
  }
  return state_->token_bytes[id];
}

int64_t Tokenizer::vocabulary_size() const { return std::ssize(state_->token_bytes); }

void Tokenizer::save(const std::filesystem::path& folder) const {
  write_tokenizer_files(folder, state_->files);
}

}  // namespace ingot
