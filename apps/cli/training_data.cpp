#include "training_data.h"

#include <algorithm>
#include <array>

#include "command.h"
#include "core/error.h"

namespace ingot::cli {
namespace {

/// Nothing for characters.
std::optional<Tokenizer> load_tokenizer(const TokenizerChoice& choice) {
  if (choice.pretrained) return Tokenizer::load(*choice.pretrained);
  const std::string name = choice.named.value_or(choice.of_preset);
  if (name.empty()) return std::nullopt;
  return Tokenizer::load(open_source(name));
}

Tokenizer tokenizer_for_text(std::string_view text, const TokenizerChoice& choice) {
  if (choice.vocabulary_size > 0) return Tokenizer::learn(std::array{text}, choice.vocabulary_size);
  const std::optional<Tokenizer> loaded = load_tokenizer(choice);
  return loaded ? *loaded : Tokenizer::from_characters(text);
}

bool have_same_tokens(const Tokenizer& first, const Tokenizer& second) {
  if (first.vocabulary_size() != second.vocabulary_size()) return false;
  for (int32_t id = 0; id < first.vocabulary_size(); ++id) {
    if (first.token_bytes(id) != second.token_bytes(id)) return false;
  }
  return true;
}

Tokenizer tokenizer_for_files(const TokenFiles& files, const TokenizerChoice& choice) {
  const std::string& path = files.data.name();
  if (choice.vocabulary_size > 0) {
    throw UsageError(path + " is tokenized already. Give --vocabulary to `ingot prepare`.");
  }
  if (files.tokenizer && !choice.pretrained && !choice.named) return *files.tokenizer;

  const std::optional<Tokenizer> loaded = load_tokenizer(choice);
  if (!loaded && files.tokenizer) return *files.tokenizer;
  if (!loaded) {
    fail("{} does not say which tokenizer made it. Name that with --tokenizer, such as {}.", path,
         "openai-community/gpt2");
  }
  if (files.tokenizer && !have_same_tokens(*files.tokenizer, *loaded)) {
    fail("{0} was made with another tokenizer than {1}'s. Prepare it with --tokenizer {1}.", path,
         choice.pretrained ? choice.pretrained->name() : *choice.named);
  }
  return *loaded;
}

}  // namespace

Flag vocabulary_flag(int64_t& target) {
  return count_flag("--vocabulary", target, 257,
                    "Learn a BPE vocabulary of this size from the data");
}

std::pair<Tokenizer, TextData> open_training_data(const std::string& path,
                                                  const TokenizerChoice& choice) {
  if (choice.named && choice.vocabulary_size > 0) {
    throw UsageError("--tokenizer and --vocabulary exclude each other");
  }
  if (names_token_files(path)) {
    const TokenFiles files = open_token_files(path);
    return {tokenizer_for_files(files, choice), files.data};
  }
  const std::string text = read_text(path);
  const Tokenizer tokenizer = tokenizer_for_text(text, choice);
  return {tokenizer, TextData(path, tokenizer.encode(text))};
}

}  // namespace ingot::cli
