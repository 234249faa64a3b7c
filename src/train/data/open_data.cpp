#include "ingot/open_data.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "formats/text_file.h"
#include "ingot/model.h"
#include "text/utf8.h"

namespace ingot {
namespace {

/// Nothing for characters.
std::optional<ModelSource> tokenizer_source(const TokenizerChoice& choice) {
  if (choice.pretrained) return choice.pretrained;
  const std::string name = choice.named.value_or(choice.of_preset);
  if (name.empty()) return std::nullopt;
  return ModelSource(name, choice.hub);
}

std::optional<Tokenizer> load_tokenizer(const TokenizerChoice& choice) {
  const std::optional<ModelSource> source = tokenizer_source(choice);
  return source ? std::optional(Tokenizer::load(*source)) : std::nullopt;
}

Tokenizer tokenizer_for_text(std::string_view text, const TokenizerChoice& choice) {
  if (!choice.pretrained && choice.vocabulary_size > 0) {
    return Tokenizer::learn(std::array{text}, choice.vocabulary_size);
  }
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
    fail("{} is tokenized already. Give --vocabulary to `ingot prepare`.", path);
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

/// One at which the model stops generating: the tokenizer's own if that is one.
std::optional<int32_t> end_token(const Tokenizer& tokenizer, const TokenizerChoice& choice) {
  const std::optional<int32_t> own = tokenizer.eos_id();
  if (!choice.pretrained) return own;
  const std::vector<int32_t> stops = load_config(*choice.pretrained).end_tokens;
  return stops.empty() || (own && std::ranges::count(stops, *own) > 0) ? own : stops.front();
}

OpenedData open_examples(const std::string& path, const TokenizerChoice& choice, int64_t context) {
  const std::optional<ModelSource> source = tokenizer_source(choice);
  if (!source || choice.vocabulary_size > 0) {
    fail("{} holds examples, which need the tokenizer of --from or --tokenizer", path);
  }
  const Tokenizer tokenizer = Tokenizer::load(*source);
  const ExampleFormat format{tokenizer, ChatTemplate::find(*source), end_token(tokenizer, choice)};
  const auto data = std::make_shared<PackedExamples>(path, read_examples(path, format), context);
  return {tokenizer, format.chat_template, data, data->counts()};
}

}  // namespace

std::string read_text(const Path& path) {
  const std::string bytes = read_file(path);
  if (!is_utf16(bytes)) require_utf8(bytes, path.string());
  return to_plain_text(bytes, path.string());
}

OpenedData open_training_data(const Path& path, const TokenizerChoice& choice, int64_t context) {
  if (names_examples(path)) return open_examples(path.string(), choice, context);
  const auto chat_template =
      choice.pretrained ? ChatTemplate::find(*choice.pretrained) : std::nullopt;
  if (names_token_files(path)) {
    const TokenFiles files = open_token_files(path);
    return {tokenizer_for_files(files, choice), chat_template,
            std::make_shared<TextData>(files.data)};
  }
  const std::string text = read_text(path);
  const Tokenizer tokenizer = tokenizer_for_text(text, choice);
  return {tokenizer, chat_template,
          std::make_shared<TextData>(path.string(), tokenizer.encode(text))};
}

}  // namespace ingot
