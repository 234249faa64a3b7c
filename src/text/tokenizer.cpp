#include "ingot/tokenizer.h"

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>

#include "core/error.h"
#include "text/byte_pair.h"
#include "text/learn_merges.h"
#include "text/pattern.h"
#include "text/text_stream.h"
#include "text/tokenizer_description.h"
#include "text/utf8.h"
#include "text/words.h"

namespace ingot {
namespace {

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

/// The ids of a text so far. Most words recur, and copying their ids is faster than merging again.
struct Encoding {
  std::vector<int32_t> ids;
  std::unordered_map<std::string, std::pair<size_t, size_t>> word_ranges;
};

}  // namespace

struct Tokenizer::State {
  State(TokenizerFiles source_files, const std::string& name)
      : files(std::move(source_files)),
        description(describe_tokenizer(files, name)),
        encoder(description, name),
        token_bytes(bytes_by_id(description)) {
    if (description.splits_words) words.emplace(word_pattern);
  }

  void encode_word(std::string_view word, Encoding& encoding) const {
    std::vector<int32_t>& ids = encoding.ids;
    const auto [entry, is_new] = encoding.word_ranges.try_emplace(std::string(word));
    auto& [begin, end] = entry->second;
    if (is_new) {
      begin = ids.size();
      encoder.encode(word, ids);
      end = ids.size();
      return;
    }
    for (size_t index = begin; index < end; ++index) ids.push_back(ids[index]);
  }

  /// `continues` says that the text goes on from other ordinary text, before a cut.
  void encode_ordinary(std::string_view text, bool continues, Encoding& encoding) const {
    std::string spaced;
    if (description.add_prefix_space && !continues && !text.starts_with(' ')) {
      spaced = " " + std::string(text);
      text = spaced;
    }
    if (!words) return encoder.encode(text, encoding.ids);
    words->split(text, [&](std::string_view word) { encode_word(word, encoding); });
  }

  bool can_cut(std::string_view text, size_t offset) const {
    const bool between_words = words ? white_space_begins(text, offset)
                                     : description.merges.empty() && !is_continuation(text[offset]);
    const auto touches_cut = [&](const AddedToken& token) {
      const size_t before = std::min(offset, token.text.size());
      return text.substr(offset - before, before + token.text.size()).find(token.text) !=
             std::string_view::npos;
    };
    return between_words && std::ranges::none_of(description.added_tokens, touches_cut);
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

Tokenizer Tokenizer::learn(std::span<const std::string_view> texts, int64_t vocabulary_size) {
  return Tokenizer(std::make_shared<State>(learn_tokenizer_files(texts, vocabulary_size),
                                           "the learnt vocabulary"));
}

std::vector<int32_t> Tokenizer::encode(std::string_view text) const {
  return encode_part(text, 0, text.size());
}

size_t Tokenizer::next_cut(std::string_view text, size_t least) const {
  for (size_t offset = least; offset < text.size(); ++offset) {
    if (offset == 0 || state_->can_cut(text, offset)) return offset;
  }
  return text.size();
}

std::vector<int32_t> Tokenizer::encode_part(std::string_view text, size_t begin, size_t end) const {
  if (begin > end || end > text.size()) {
    fail("cannot encode bytes {} to {} of a text of {}", begin, end, text.size());
  }
  const std::string_view part = text.substr(begin, end - begin);
  require_utf8(part, "the text", begin);
  Encoding encoding;
  std::vector<int32_t>& ids = encoding.ids;
  if (begin == 0) ids = state_->description.leading_ids;
  state_->raw_tokens.encode(part, ids, [&](std::string_view stretch) {
    state_->normalized_tokens.encode(stretch, ids, [&](std::string_view ordinary) {
      state_->encode_ordinary(ordinary, begin > 0 && ordinary.data() == part.data(), encoding);
    });
  });
  const std::vector<int32_t>& trailing = state_->description.trailing_ids;
  if (end == text.size()) ids.insert(ids.end(), trailing.begin(), trailing.end());
  return std::move(ids);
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
