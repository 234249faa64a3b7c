#include "ingot/tokenizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <span>
#include <unordered_map>
#include <utility>

#include "core/error.h"
#include "text/added_tokens.h"
#include "text/byte_pair.h"
#include "text/escaped_text.h"
#include "text/gguf_vocabulary.h"
#include "text/grammar/vocabulary.h"
#include "text/learn_merges.h"
#include "text/text_stream.h"
#include "text/tokenizer_description.h"
#include "text/utf8.h"
#include "text/word_encoder.h"
#include "text/word_splitter.h"
#include "text/words.h"

namespace ingot {
namespace {

using Place = WordSplitter::Place;

std::vector<std::string> bytes_by_id(const TokenizerDescription& description) {
  std::vector<std::string> table = description.spellings();
  for (std::string& token : table) {
    if (description.byte_level) {
      token = unspell_bytes(token);
    } else if (description.model == TokenizerModel::word_piece) {
      const std::string& mark = description.continuation;
      token.starts_with(mark) ? token.erase(0, mark.size()) : token.insert(0, " ");
    } else if (const auto byte = fallback_byte(token); byte && description.byte_fallback) {
      token.assign(1, *byte);
    }
  }
  for (const AddedToken& token : description.added_tokens) table[token.id] = token.text;
  if (description.decodes_space_marker) {
    for (std::string& token : table) token = replace_all(token, space_marker, " ");
  }
  return table;
}

/// The ids of a text so far. Most words recur, and copying their ids is faster than merging again.
struct Encoding {
  std::vector<int32_t> ids;
  std::unordered_map<std::string, std::pair<size_t, size_t>> word_ranges;
  bool is_escaped = false;
  int64_t max_tokens = 0;
};

}  // namespace

struct Tokenizer::State {
  State(TokenizerDescription source, const std::string& name, TokenizerFiles source_files = {})
      : files(std::move(source_files)),
        description(std::move(source)),
        encoder(word_encoder_of(description, name)) {
    for (const AddedToken& token : description.added_tokens) special[token.id] = token.special;
    for (const std::string& token : token_bytes)
      longest_bytes = std::max(longest_bytes, token.size());
  }

  std::vector<AddedToken> control_tokens() const {
    std::vector<AddedToken> tokens = description.added_tokens;
    std::erase_if(tokens, [](const AddedToken& token) { return !token.special; });
    return tokens;
  }

  /// `word` is still to be encoded.
  void check_length(std::string_view word, const Encoding& encoding) const {
    // A marked space takes three bytes of a word, and one of a token.
    const size_t least = encoding.ids.size() + word.size() / (3 * longest_bytes);
    if (encoding.max_tokens == 0 || std::cmp_less_equal(least, encoding.max_tokens)) return;
    throw TextTooLong(fmt::format("the text has over {} tokens", encoding.max_tokens));
  }

  std::vector<AddedToken> added_tokens(bool normalized) const {
    std::vector<AddedToken> tokens;
    for (AddedToken token : description.added_tokens) {
      if (token.normalized != normalized) continue;
      if (normalized) token.text = words.normalize(token.text, Place::start);
      tokens.push_back(std::move(token));
    }
    return tokens;
  }

  void encode_word(std::string_view word, Encoding& encoding) const {
    check_length(word, encoding);
    std::vector<int32_t>& ids = encoding.ids;
    const auto [entry, is_new] = encoding.word_ranges.try_emplace(std::string(word));
    auto& [begin, end] = entry->second;
    if (is_new) {
      begin = ids.size();
      encoder(word, ids);
      end = ids.size();
      return;
    }
    for (size_t index = begin; index < end; ++index) ids.push_back(ids[index]);
  }

  void encode(std::string_view text, Place place, Encoding& encoding) const {
    raw_tokens.encode(text, encoding.ids, [&](std::string_view stretch) {
      if (stretch.data() != text.data()) place = Place::after_token;
      const std::string normalized = words.normalize(stretch, place);
      normalized_tokens.encode(normalized, encoding.ids, [&](std::string_view ordinary) {
        if (ordinary.data() != normalized.data()) place = Place::after_token;
        const std::string plain = encoding.is_escaped ? unescape(ordinary) : "";
        words.split(encoding.is_escaped ? plain : ordinary, place,
                    [&](std::string_view word) { encode_word(word, encoding); });
      });
    });
    check_length({}, encoding);
  }

  bool can_cut(std::string_view text, size_t offset) const {
    const auto touches_cut = [&](const AddedToken& token) {
      const size_t before = std::min(offset, token.text.size());
      return text.substr(offset - before, before + token.text.size()).find(token.text) !=
             std::string_view::npos;
    };
    return words.can_cut(text, offset) &&
           std::ranges::none_of(description.added_tokens, touches_cut);
  }

  TokenizerFiles files;  // Empty if it was not read from them.
  TokenizerDescription description;
  WordEncoder encoder;
  WordSplitter words{description};
  std::vector<std::string> token_bytes = bytes_by_id(description);
  std::vector<bool> special = std::vector<bool>(token_bytes.size());
  AddedTokenFinder raw_tokens{added_tokens(false)};
  AddedTokenFinder normalized_tokens{added_tokens(true)};
  AddedTokenFinder controls{control_tokens()};
  size_t longest_bytes = 1;
  mutable std::once_flag vocabulary_once;  // Only grammars need it.
  mutable std::optional<grammar::Vocabulary> vocabulary;
};

Tokenizer Tokenizer::load(const ModelSource& source) {
  if (source.is_gguf()) {
    return Tokenizer(
        std::make_shared<State>(read_vocabulary(Gguf(source.gguf_path())), source.name()));
  }
  TokenizerFiles files = read_tokenizer_files(source);
  TokenizerDescription description = describe_tokenizer(files, source.name());
  return Tokenizer(
      std::make_shared<State>(std::move(description), source.name(), std::move(files)));
}

Tokenizer Tokenizer::from_characters(std::string_view text) {
  return Tokenizer(std::make_shared<State>(learn_characters(text), "characters"));
}

Tokenizer Tokenizer::learn(std::span<const std::string_view> texts, int64_t vocabulary_size) {
  return Tokenizer(
      std::make_shared<State>(learn_merges(texts, vocabulary_size), "the learnt vocabulary"));
}

Tokenizer Tokenizer::with_tokens(std::span<const std::string> texts) const {
  if (texts.empty()) return *this;
  TokenizerDescription larger = description();
  auto id = static_cast<int32_t>(vocabulary_size());
  for (const std::string& text : texts) {
    require_utf8(text, "a new token");
    if (text.empty() || larger.find_id(text))
      fail("{:?} cannot be a new token, as it is empty or is one already", text);
    larger.added_tokens.push_back({.text = text, .id = id++, .special = true});
  }
  TokenizerFiles files = with_added_tokens(state_->files, larger, texts.size());
  return Tokenizer(std::make_shared<State>(std::move(larger), "the tokenizer", std::move(files)));
}

std::vector<int32_t> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  return std::move(encode_pieces({&text, 1}, options, false).front());
}

std::vector<std::vector<int32_t>> Tokenizer::encode_pieces(std::span<const std::string_view> pieces,
                                                           const EncodeOptions& options,
                                                           bool is_escaped) const {
  const TokenizerDescription& settings = description();
  Encoding encoding{.is_escaped = is_escaped, .max_tokens = options.max_tokens};
  std::vector<int32_t>& ids = encoding.ids;
  if (options.add_special_tokens) ids = settings.leading_ids;
  std::vector<std::vector<int32_t>> results;
  Place place = Place::start;
  size_t done = 0;
  for (const std::string_view& piece : pieces) {
    require_utf8(piece, "the text");
    state_->encode(piece, place, encoding);
    if (!piece.empty()) {
      const bool ends_in_token =
          !ids.empty() &&
          std::ranges::count(settings.added_tokens, ids.back(), &AddedToken::id) > 0;
      place = ends_in_token ? Place::after_token : Place::after_cut;
    }
    if (options.add_special_tokens && &piece == &pieces.back()) {
      ids.insert(ids.end(), settings.trailing_ids.begin(), settings.trailing_ids.end());
    }
    results.emplace_back(ids.begin() + static_cast<ptrdiff_t>(std::exchange(done, ids.size())),
                         ids.end());
  }
  return results;
}

std::string Tokenizer::escape(std::string_view text) const { return state_->controls.escape(text); }

size_t Tokenizer::longest_token_bytes() const { return state_->longest_bytes; }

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
  state_->encode(part, begin == 0 ? Place::start : Place::after_cut, encoding);
  const std::vector<int32_t>& trailing = state_->description.trailing_ids;
  if (end == text.size()) ids.insert(ids.end(), trailing.begin(), trailing.end());
  return std::move(ids);
}

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  TextStream stream;
  std::string text;
  for (const int32_t id : ids) text += stream.push(token_bytes(id));
  if (strips_leading_space() && text.starts_with(' ')) text.erase(0, 1);
  return text + stream.finish();
}

bool Tokenizer::strips_leading_space() const { return state_->description.strips_leading_space; }

std::string_view Tokenizer::token_bytes(int32_t id) const {
  if (id < 0 || id >= vocabulary_size()) {
    fail("token id {} is outside the tokenizer's vocabulary of {}", id, vocabulary_size());
  }
  return state_->token_bytes[id];
}

bool Tokenizer::is_special(int32_t id) const {
  return id >= 0 && id < vocabulary_size() && state_->special[id];
}

std::optional<int32_t> Tokenizer::find(std::string_view text) const {
  return state_->description.find_id(text);
}

std::optional<int32_t> Tokenizer::eos_id() const {
  const auto& named = state_->description.named_tokens;
  const auto found = named.find("eos_token");
  return found == named.end() ? std::nullopt : find(found->second);
}

int64_t Tokenizer::vocabulary_size() const { return std::ssize(state_->token_bytes); }

void Tokenizer::save(const std::filesystem::path& folder) const {
  write_tokenizer_files(folder,
                        state_->files.empty() ? tokenizer_files_of(description()) : state_->files);
}

const TokenizerDescription& Tokenizer::description() const { return state_->description; }

const grammar::Vocabulary& Tokenizer::grammar_vocabulary() const {
  std::call_once(state_->vocabulary_once, [&] {
    std::vector<std::string_view> tokens(vocabulary_size());
    for (int32_t id = 0; id < vocabulary_size(); ++id) {
      if (!is_special(id)) tokens[id] = token_bytes(id);
    }
    state_->vocabulary.emplace(tokens);
  });
  return *state_->vocabulary;
}

bool have_same_tokens(const Tokenizer& first, const Tokenizer& second) {
  if (first.vocabulary_size() != second.vocabulary_size()) return false;
  for (int32_t id = 0; id < first.vocabulary_size(); ++id) {
    if (first.token_bytes(id) != second.token_bytes(id)) return false;
  }
  return true;
}

}  // namespace ingot
