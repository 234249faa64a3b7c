#include "ingot/open_data.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/error.h"
#include "formats/text_file.h"
#include "ingot/model.h"
#include "text/utf8.h"
#include "train/data/data_kind.h"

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

Tokenizer tokenizer_for_texts(const std::vector<std::string>& texts,
                              const TokenizerChoice& choice) {
  if (!choice.pretrained && choice.vocabulary_size > 0) {
    return Tokenizer::learn(std::vector<std::string_view>(texts.begin(), texts.end()),
                            choice.vocabulary_size);
  }
  if (const std::optional<Tokenizer> loaded = load_tokenizer(choice)) return *loaded;
  return texts.size() == 1 ? Tokenizer::from_characters(texts[0])
                           : Tokenizer::from_characters(fmt::to_string(fmt::join(texts, "")));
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

/// Which data is wanted, and what for.
struct Request {
  std::span<const Path> paths;
  const TokenizerChoice& choice;
  int64_t context;
  bool is_for_evaluation;

  std::string name() const {
    std::string all;
    for (const Path& path : paths) all += (all.empty() ? "" : " + ") + path.string();
    return all;
  }

  std::optional<ChatTemplate> chat_template() const {
    return choice.pretrained ? ChatTemplate::find(*choice.pretrained, choice.adapter)
                             : std::nullopt;
  }
};

OpenedData open_examples(const Request& request) {
  const TokenizerChoice& choice = request.choice;
  const std::optional<ModelSource> source = tokenizer_source(choice);
  if (!source || choice.vocabulary_size > 0) {
    fail("{} holds examples, which need the tokenizer of --from or --tokenizer", request.name());
  }
  const Tokenizer tokenizer = Tokenizer::load(*source);
  const ExampleFormat format{tokenizer, ChatTemplate::find(*source, choice.adapter),
                             end_token(tokenizer, choice), choice.parse_special};
  std::vector<Example> examples;
  for (const Path& path : request.paths) {
    std::ranges::move(read_examples(path, format), std::back_inserter(examples));
  }
  const auto data = std::make_shared<PackedExamples>(request.name(), std::move(examples),
                                                     request.context, request.is_for_evaluation);
  return {tokenizer, format.chat_template, data, data->counts()};
}

OpenedData open_texts(const Request& request) {
  std::vector<std::string> texts;
  for (const Path& path : request.paths) texts.push_back(read_text(path));
  const Tokenizer tokenizer = tokenizer_for_texts(texts, request.choice);
  std::vector<int32_t> ids;
  for (const std::string& text : texts)
    std::ranges::copy(tokenizer.encode(text), back_inserter(ids));
  const auto data =
      request.is_for_evaluation
          ? std::make_shared<TextData>(request.name(), Tokens(), Tokens(std::move(ids)),
                                       TextData::Order::epochs)
          : std::make_shared<TextData>(request.name(), std::move(ids));
  return {tokenizer, request.chat_template(), data};
}

OpenedData open_data(const Request& request) {
  if (request.paths.empty()) fail("no data was given");
  const DataKind kind = kind_of_data(request.paths[0]);
  for (const Path& path : request.paths.subspan(1)) {
    if (kind != DataKind::token_files && kind_of_data(path) == kind) continue;
    fail(
        "{} cannot be joined with {}: only texts can, or files of examples. `ingot prepare` joins "
        "any.",
        path.string(), request.paths[0].string());
  }
  if (kind == DataKind::examples) return open_examples(request);
  if (kind == DataKind::text) return open_texts(request);
  const TokenFiles files = open_token_files(request.paths[0]);
  return {tokenizer_for_files(files, request.choice), request.chat_template(),
          std::make_shared<TextData>(files.data)};
}

}  // namespace

std::string read_text(const Path& path) {
  const std::string bytes = read_file(path);
  if (!is_utf16(bytes)) require_utf8(bytes, path.string());
  return to_plain_text(bytes, path.string());
}

OpenedData open_training_data(const Path& path, const TokenizerChoice& choice, int64_t context) {
  return open_training_data({&path, 1}, choice, context);
}

OpenedData open_training_data(std::span<const Path> paths, const TokenizerChoice& choice,
                              int64_t context) {
  return open_data({paths, choice, context, false});
}

OpenedData open_evaluation_data(std::span<const Path> paths, const TokenizerChoice& choice,
                                int64_t context) {
  return open_data({paths, choice, context, true});
}

}  // namespace ingot
