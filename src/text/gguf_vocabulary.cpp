#include "text/gguf_vocabulary.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <span>
#include <tuple>
#include <unordered_map>

#include "core/error.h"
#include "core/terminal.h"
#include "text/byte_pair.h"
#include "text/pattern.h"
#include "text/tokenizer_description.h"
#include "text/utf8.h"
#include "text/words.h"

namespace ingot {
namespace {

enum TokenType : int32_t { normal = 1, unknown, control, user_defined, unused, byte };

// What llama.cpp has no key for. With these, a file that Ingot wrote gives the original's ids.
constexpr const char* nfc_key = "tokenizer.ingot.nfc";
constexpr const char* prefix_space_key = "tokenizer.ingot.prefix_space";
constexpr const char* left_space_key = "tokenizer.ingot.lstrip";
constexpr const char* right_space_key = "tokenizer.ingot.rstrip";

// Bounds the search for the pairs that spell a token.
constexpr size_t max_piece_bytes = 1024;

constexpr std::string_view three_digits = "[0-9][0-9][0-9]";

// Its line breaks are the characters themselves, as in the tokenizer.json that it must equal.
constexpr std::string_view deepseek3_pattern =
    R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|)"
    "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|"
    R"(\s+(?!\S)|\s+)";

/// What a value of tokenizer.ggml.pre stands for. Of equals, the first is the one written.
struct Splitting {
  std::string_view name;
  std::array<std::string_view, 5> patterns;  ///< Each splits what the one before has left.
  bool ignores_merges = false;               ///< These also add BOS unless the file says otherwise.

  std::vector<Splitter> splitters() const {
    std::vector<Splitter> steps;
    for (const std::string_view pattern : patterns) {
      if (!pattern.empty()) steps.push_back({std::string(pattern)});
    }
    return steps;
  }
};

constexpr auto splittings = std::to_array<Splitting>({
    {"gpt-2", {word_pattern}},
    {"mpt", {word_pattern}},
    {"olmo", {word_pattern}},
    {"smollm", {digit_pattern, word_pattern}},
    {"refact", {digit_pattern, word_pattern}},
    {"starcoder", {digit_pattern, word_pattern}},
    {"llama-bpe", {llama3_pattern}, true},
    {"llama3", {llama3_pattern}, true},
    {"llama-v3", {llama3_pattern}, true},
    {"lfm2", {llama3_pattern}, true},
    {"dbrx", {llama3_pattern}},
    {"smaug-bpe", {llama3_pattern}},
    {"glm4", {llama3_pattern}},
    {"qwen2", {qwen2_pattern}},
    {"deepseek-r1-qwen", {qwen2_pattern}},
    {"qwen35", {qwen35_pattern}},
    {"tekken", {tekken_pattern}, true},
    {"pixtral", {tekken_pattern}, true},
    {"gpt-4o", {gpt4o_pattern}},
    {"falcon", {R"([\p{P}$+<=>^~|`]+)", word_pattern, three_digits}},
    {"deepseek-coder",
     {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", "[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+",
      digit_pattern}},
    {"deepseek-v3",
     {R"(\p{N}{1,3})", "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+", deepseek3_pattern}},
    {"default", {R"([\p{P}$+<=>^~|]+)", word_pattern, R"(\p{N}+)", three_digits}},
});

constexpr auto role_keys = std::to_array<std::pair<const char*, const char*>>({
    {"bos_token", "tokenizer.ggml.bos_token_id"},
    {"eos_token", "tokenizer.ggml.eos_token_id"},
    {"unk_token", "tokenizer.ggml.unknown_token_id"},
    {"pad_token", "tokenizer.ggml.padding_token_id"},
});

std::vector<Normalizer> sentencepiece_normalizers(bool prepends) {
  const std::string marker(space_marker);
  std::vector<Normalizer> steps;
  if (prepends) steps.push_back({.kind = Normalizer::Kind::prepend, .content = marker});
  steps.push_back({.kind = Normalizer::Kind::replace, .pattern = " ", .content = marker});
  return steps;
}

/// SentencePiece joins whichever neighbours make the token with the best score. Among equals, as
/// runs of spaces are, taking the longest left part makes tokens grow from the left as they do
/// there.
void derive_merges(const GgufValue& score_list, std::span<const int64_t> types,
                   TokenizerDescription& result) {
  const std::vector<float> scores = score_list.numbers();
  if (scores.size() != types.size() ||
      std::ranges::any_of(scores, [](float x) { return std::isnan(x); })) {
    score_list.reject("but should have a number for each token");
  }
  std::unordered_map<std::string_view, int32_t> ids(result.vocabulary.begin(),
                                                    result.vocabulary.end());
  std::vector<std::tuple<float, size_t, std::string_view>> pairs;
  for (const auto& [text, id] : result.vocabulary) {
    const std::string_view token = text;
    if (types[id] != normal) continue;
    if (token.size() > max_piece_bytes) {
      fail("token {} has {} bytes; the limit is {}", id, token.size(), max_piece_bytes);
    }
    for (size_t cut = 1; cut < token.size(); ++cut) {
      if (ids.contains(token.substr(0, cut)) && ids.contains(token.substr(cut))) {
        pairs.emplace_back(scores[id], cut, token);
      }
    }
  }
  std::ranges::sort(pairs, std::greater());
  for (const auto& [score, cut, token] : pairs) {
    result.merges.emplace_back(token.substr(0, cut), token.substr(cut));
  }
}

void read_sentencepiece(const Gguf& file, TokenizerDescription& result) {
  result.byte_fallback = result.fuses_unknown = result.decodes_space_marker = true;
  result.strips_leading_space = file["tokenizer.ggml.add_space_prefix"].boolean_or(true);
  if (const GgufValue scheme = file[prefix_space_key]; scheme.present()) {
    const auto found = std::ranges::find(prefix_space_names, scheme.text());
    if (found == prefix_space_names.end()) scheme.reject_as_unimplemented();
    result.prefix_space = static_cast<PrefixSpace>(found - prefix_space_names.begin());
    result.marks_spaces = true;
  } else {
    result.normalizers = sentencepiece_normalizers(result.strips_leading_space);
  }
}

void read_byte_level(const Gguf& file, TokenizerDescription& result) {
  const GgufValue name = file["tokenizer.ggml.pre"];
  const auto splitting = std::ranges::find(splittings, name.text_or("default"), &Splitting::name);
  if (splitting == splittings.end()) name.reject_as_unimplemented();
  if (!name.present()) {
    warn(
        "{} has no tokenizer.ggml.pre, so words are split as llama.cpp then guesses, which may not "
        "be as the model learnt",
        file.name());
  }
  result.byte_level = true;
  result.splitters = splitting->splitters();
  result.ignores_merges = splitting->ignores_merges;
  if (file[nfc_key].boolean_or(splitting->patterns[0] == qwen2_pattern ||
                               splitting->patterns[0] == qwen35_pattern))
    result.normalizers.emplace_back();
}

/// llama.cpp knows Phi-3 by its name, and lets most of its special tokens take the space after
/// them.
void read_spaces_taken(const Gguf& file, std::vector<AddedToken>& tokens) {
  std::string name(file["general.name"].text_or(""));
  for (char& letter : name)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  const bool is_phi =
      name.find("phi-3") != std::string::npos || name.find("phi3") != std::string::npos;
  const auto listed_in = [&](const char* key) {
    const std::vector<int64_t> ids = file[key].integers(0, max_token_id);
    return std::set(ids.begin(), ids.end());
  };
  const std::set left = listed_in(left_space_key);
  const std::set right = listed_in(right_space_key);
  for (AddedToken& token : tokens) {
    token.takes_left_space = left.contains(token.id);
    token.takes_right_space =
        right.contains(token.id) ||
        (is_phi && token.text != "<unk>" && token.text != "<s>" && token.text != "<|endoftext|>");
  }
}

void write_spaces_taken(const std::vector<AddedToken>& tokens, GgufMetadata& metadata) {
  for (const auto& [key, takes] : {std::pair{left_space_key, &AddedToken::takes_left_space},
                                   {right_space_key, &AddedToken::takes_right_space}}) {
    std::vector<int32_t> ids;
    for (const AddedToken& token : tokens) {
      if (token.*takes) ids.push_back(token.id);
    }
    if (!ids.empty()) metadata.set_integers(key, ids);
  }
}

[[noreturn]] void refuse(std::string_view what) {
  fail("GGUF cannot express a tokenizer {}", what);
}

void write_byte_level(const TokenizerDescription& description, GgufMetadata& metadata) {
  const auto splitting = std::ranges::find_if(splittings, [&](const Splitting& known) {
    return known.splitters() == description.splitters &&
           known.ignores_merges == description.ignores_merges;
  });
  if (splitting == splittings.end()) refuse("with this pre_tokenizer and ignore_merges");
  if (description.prefix_space != PrefixSpace::never) refuse("with add_prefix_space");
  const bool has_nfc = description.normalizers == std::vector<Normalizer>(1);
  if (!has_nfc && !description.normalizers.empty()) refuse("with a normalizer other than NFC");
  metadata.set_text("tokenizer.ggml.model", "gpt2");
  metadata.set_text("tokenizer.ggml.pre", splitting->name);
  metadata.set_boolean(nfc_key, has_nfc);
}

void write_sentencepiece(const TokenizerDescription& description, std::vector<std::string>& tokens,
                         GgufMetadata& metadata) {
  // Splitting at spaces does nothing once a normalizer has replaced them all.
  const auto is_idle = [&](const Splitter& it) {
    return it.pattern == Pattern::literal(" ") && !it.inverted && !description.normalizers.empty();
  };
  if (!std::ranges::all_of(description.splitters, is_idle))
    refuse("that splits words and is not byte-level");
  if (description.ignores_merges) refuse("with ignore_merges that is not byte-level");
  const bool prepends = description.normalizers == sentencepiece_normalizers(true);
  if (!description.normalizers.empty() && !prepends &&
      description.normalizers != sentencepiece_normalizers(false)) {
    refuse("with this normalizer");
  }
  if (description.normalizers.empty() && description.marks_spaces) {
    metadata.set_text(prefix_space_key,
                      prefix_space_names[static_cast<int>(description.prefix_space)]);
  } else if (description.normalizers.empty()) {
    if (description.find_id(space_marker)) refuse("that tells ▁ from a space");
    std::ranges::replace(tokens, " ", std::string(space_marker));
  }

  // Below any rank, for tokens that no merge makes.
  std::vector<float> scores(tokens.size(), -1e9f);
  std::unordered_map<std::string_view, int32_t> ids(description.vocabulary.begin(),
                                                    description.vocabulary.end());
  float score = 0;
  for (const auto& [left, right] : description.merges) {
    float& best = scores[ids.at(left + right)];
    best = std::max(best, score--);
  }
  metadata.set_text("tokenizer.ggml.model", "llama");
  metadata.set_text("tokenizer.ggml.pre", "default");
  metadata.set_numbers("tokenizer.ggml.scores", scores);
  metadata.set_boolean("tokenizer.ggml.add_space_prefix",
                       prepends || description.prefix_space != PrefixSpace::never);
}

void write_roles(const TokenizerDescription& description, GgufMetadata& metadata) {
  for (const auto& [role, key] : role_keys) {
    const auto named = description.named_tokens.find(role);
    if (named == description.named_tokens.end()) continue;
    if (const auto id = description.find_id(named->second)) metadata.set_integer(key, *id);
  }
  for (const auto& [role, ids] :
       {std::pair{"bos", description.leading_ids}, {"eos", description.trailing_ids}}) {
    if (ids.size() > 1) refuse("that adds several tokens at one end of a text");
    metadata.set_boolean(fmt::format("tokenizer.ggml.add_{}_token", role), !ids.empty());
    if (!ids.empty()) metadata.set_integer(fmt::format("tokenizer.ggml.{}_token_id", role), ids[0]);
  }
}

}  // namespace

std::map<std::string, std::string> read_named_tokens(const Gguf& file) {
  const std::vector<std::string_view> tokens = file["tokenizer.ggml.tokens"].texts();
  std::map<std::string, std::string> named;
  for (const auto& [role, key] : role_keys) {
    if (file[key].present()) named[role] = tokens[file[key].integer(0, std::ssize(tokens) - 1)];
  }
  return named;
}

TokenizerDescription read_vocabulary(const Gguf& file) {
  TokenizerDescription result;
  const GgufValue model = file["tokenizer.ggml.model"];
  // The last is SentencePiece's spelling, with merges in place of scores.
  if (model.text() != "gpt2" && model.text() != "llama" && model.text() != "gemma4")
    model.reject_as_unimplemented();
  model.text() == "gpt2" ? read_byte_level(file, result) : read_sentencepiece(file, result);

  const GgufValue token_list = file["tokenizer.ggml.tokens"];
  if (!token_list.is_list() || token_list.size() > max_token_id + 1) {
    token_list.reject(fmt::format("but should list up to {} tokens", max_token_id + 1));
  }
  const std::vector<std::string_view> tokens = token_list.texts();
  const GgufValue type_list = file["tokenizer.ggml.token_type"];
  const auto types = type_list.present() ? type_list.integers(0, byte)
                                         : std::vector<int64_t>(tokens.size(), normal);
  if (types.size() != tokens.size()) type_list.reject("but should have a type for each token");
  for (int32_t id = 0; id < std::ssize(tokens); ++id) {
    if (types[id] == unused || tokens[id].empty()) continue;
    const std::string text(tokens[id]);
    require_utf8(text, file.name() + ": a token");
    result.vocabulary.emplace_back(text, id);
    if (types[id] == unknown) result.unknown_token = text;
    if (types[id] == unknown || types[id] == control || types[id] == user_defined) {
      result.added_tokens.push_back({.text = text, .id = id, .special = types[id] != user_defined});
    }
  }

  read_spaces_taken(file, result.added_tokens);

  const GgufValue merges = file["tokenizer.ggml.merges"];
  for (const std::string_view merge : merges.texts()) {
    if (!result.add_merge(merge)) merges.reject("but each should be two tokens and a space");
  }
  if (!merges.present()) {
    if (result.byte_level) merges.reject("but should be a list");
    derive_merges(file["tokenizer.ggml.scores"], types, result);
  }

  result.named_tokens = read_named_tokens(file);
  const auto add_marker = [&](std::string_view role, bool by_default, std::vector<int32_t>& ids) {
    if (!file[fmt::format("tokenizer.ggml.add_{}_token", role)].boolean_or(by_default)) return;
    const GgufValue id = file[fmt::format("tokenizer.ggml.{}_token_id", role)];
    ids.push_back(id.integer(0, result.vocabulary.empty() ? -1 : result.vocabulary.back().second));
  };
  add_marker("bos", !result.byte_level || result.ignores_merges, result.leading_ids);
  add_marker("eos", false, result.trailing_ids);
  return result;
}

void write_vocabulary(const Tokenizer& tokenizer, const std::optional<ChatTemplate>& chat_template,
                      int64_t vocabulary_size, GgufMetadata& metadata) {
  const TokenizerDescription& description = tokenizer.description();
  if (description.model != TokenizerModel::byte_pair || description.drops_white_space)
    refuse("other than BPE over the whole text");
  // A text model may come with the tokens that mark images, for which it has no rows.
  const auto is_beyond = [&](const AddedToken& it) {
    return it.special && it.id >= vocabulary_size;
  };
  if (tokenizer.vocabulary_size() - std::ranges::count_if(description.added_tokens, is_beyond) >
      vocabulary_size) {
    fail("the tokenizer has {} tokens, and the model only {}", tokenizer.vocabulary_size(),
         vocabulary_size);
  }
  std::vector<std::string> tokens = description.spellings();
  tokens.resize(vocabulary_size);
  std::vector<int32_t> types(tokens.size(), normal);
  for (const AddedToken& token : description.added_tokens) {
    if (token.id >= vocabulary_size) continue;
    if (token.single_word) refuse(fmt::format("with single_word, which {:?} has", token.text));
    types[token.id] = token.special ? control : user_defined;
  }
  for (size_t id = 0; id < tokens.size(); ++id) {
    if (tokens[id].empty()) {
      tokens[id] = fmt::format("[PAD{}]", id);
      types[id] = unused;
    } else if (tokens[id] == description.unknown_token) {
      types[id] = unknown;
    } else if (description.byte_fallback && fallback_byte(tokens[id])) {
      types[id] = byte;
    }
  }
  description.byte_level ? write_byte_level(description, metadata)
                         : write_sentencepiece(description, tokens, metadata);

  std::vector<std::string> merges;
  merges.reserve(description.merges.size());
  for (const auto& [left, right] : description.merges) {
    merges.push_back(fmt::format("{} {}", left, right));
    if (std::ranges::count(merges.back(), ' ') > 1) refuse("that merges spaces as they are");
  }
  metadata.set_texts("tokenizer.ggml.tokens", tokens);
  metadata.set_integers("tokenizer.ggml.token_type", types);
  metadata.set_texts("tokenizer.ggml.merges", merges);
  write_spaces_taken(description.added_tokens, metadata);
  write_roles(description, metadata);
  if (chat_template) metadata.set_text("tokenizer.chat_template", chat_template->text());
}

}  // namespace ingot
