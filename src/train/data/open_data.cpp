#include "ingot/open_data.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "formats/packed_file.h"
#include "formats/text_file.h"
#include "ingot/adapter.h"
#include "ingot/contrastive.h"
#include "ops/shared/launch.h"
#include "text/utf8.h"
#include "train/data/data_kind.h"
#include "train/data/data_set.h"
#include "train/data/held_out.h"

namespace ingot {
namespace {

/// Nothing for characters.
std::optional<ModelSource> tokenizer_source(const TokenizerChoice& choice) {
  if (choice.pretrained) return choice.pretrained;
  const std::string name = choice.named.value_or(choice.of_preset);
  if (name.empty()) return std::nullopt;
  return ModelSource(name, choice.hub);
}

Tokenizer tokenizer_of(const ModelSource& source, const TokenizerChoice& choice) {
  return load_tokenizer(source, choice.adapter).with_tokens(choice.new_tokens);
}

std::optional<ChatTemplate> template_of(const std::optional<ModelSource>& source,
                                        const TokenizerChoice& choice) {
  if (choice.chat_template.empty())
    return source ? ChatTemplate::find(*source, choice.adapter) : std::nullopt;
  const std::optional<ModelSource> named = source ? source : tokenizer_source(choice);
  if (!named) fail("--chat-template needs the tokenizer of --from or --tokenizer");
  return ChatTemplate::read(choice.chat_template, *named);
}

std::optional<Tokenizer> find_tokenizer(const TokenizerChoice& choice) {
  const std::optional<ModelSource> source = tokenizer_source(choice);
  return source ? std::optional(tokenizer_of(*source, choice)) : std::nullopt;
}

Tokenizer tokenizer_for_texts(const std::vector<std::string>& texts,
                              const TokenizerChoice& choice) {
  if (!choice.pretrained && choice.vocabulary_size > 0) {
    return Tokenizer::learn(std::vector<std::string_view>(texts.begin(), texts.end()),
                            choice.vocabulary_size);
  }
  if (const std::optional<Tokenizer> loaded = find_tokenizer(choice)) return *loaded;
  return texts.size() == 1 ? Tokenizer::from_characters(texts[0])
                           : Tokenizer::from_characters(fmt::to_string(fmt::join(texts, "")));
}

Tokenizer tokenizer_for_files(const TokenFiles& files, const TokenizerChoice& choice) {
  const std::string& path = files.data.name();
  if (choice.vocabulary_size > 0) {
    fail("{} is tokenized already. Give --vocabulary to `ingot prepare`.", path);
  }
  if (files.tokenizer && !choice.pretrained && !choice.named) return *files.tokenizer;

  const std::optional<Tokenizer> loaded = find_tokenizer(choice);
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

std::string joined_names(std::span<const Path> paths) {
  std::string all;
  for (const Path& path : paths) all += (all.empty() ? "" : " + ") + path.string();
  return all;
}

int64_t length_of(const Example& example) { return std::ssize(example.ids) - 1; }
int64_t length_of(const Preference& pair) {
  return length_of(pair.chosen) + length_of(pair.rejected);
}

/// Opens the files that a request comes to.
class Opener {
 public:
  Opener(const DataRequest& request, const TokenizerChoice& choice, bool is_for_evaluation)
      : request_(request), choice_(choice), is_for_evaluation_(is_for_evaluation) {
    if (request.paths.empty()) fail("no data was given");
    for (const Path& path : request.paths) {
      const DataFiles found = find_data_files(path, choice.hub);
      // As with token files, a set is evaluated on the part that training holds out.
      const bool has_part = !found.validation.empty();
      append(files_.training, is_for_evaluation && has_part ? found.validation : found.training);
      if (!is_for_evaluation && request.validation_paths.empty())
        append(files_.validation, found.validation);
    }
    for (const Path& path : request.validation_paths) {
      const DataFiles found = find_data_files(path, choice.hub);
      append(files_.validation, found.validation.empty() ? found.training : found.validation);
    }
  }

  OpenedData open() const {
    const DataKind kind = common_kind();
    if (kind == DataKind::examples) return open_records();
    if (request_.use != RecordUse::examples)
      fail("this objective needs records, and {} is not JSON, a table or Parquet", name_);
    if (kind == DataKind::text) return open_texts();
    const TokenFiles files = open_token_files(files_.training[0]);
    return {tokenizer_for_files(files, choice_), template_of(choice_.pretrained, choice_),
            std::make_shared<TextData>(files.data), std::nullopt, request_.context};
  }

 private:
  template <typename Value>
  static void append(std::vector<Value>& all, std::vector<Value> more) {
    std::ranges::move(more, std::back_inserter(all));
  }

  DataKind common_kind() const {
    const auto kind_of = [&](const Path& path) {
      const bool needs_records = request_.use != RecordUse::examples && names_examples(path);
      return needs_records ? DataKind::examples : kind_of_data(path, request_.columns);
    };
    std::vector<Path> all = files_.training;
    append(all, files_.validation);
    const DataKind kind = kind_of(all[0]);
    for (const Path& path : std::span(all).subspan(1)) {
      if (kind != DataKind::token_files && kind_of(path) == kind) continue;
      fail(
          "{} cannot be joined with {}: only texts can, or files of examples. `ingot prepare` "
          "joins any.",
          path.string(), all[0].string());
    }
    return kind;
  }

  /// For training, and for validation.
  template <typename Read>
  auto read_both(const Read& read, const ExampleFormat& format) const {
    std::array<decltype(read(Path(), format)), 2> both;
    for (const Path& path : files_.training) append(both[0], read(path, format));
    for (const Path& path : files_.validation) append(both[1], read(path, format));
    if (!files_.validation.empty() && both[1].empty())
      fail("{} has no examples", joined_names(files_.validation));
    return both;
  }

  template <typename Value>
  OpenedData packed(std::array<std::vector<Value>, 2> both, const ExampleFormat& format) const {
    // Kernels are fastest on whole tiles.
    constexpr int64_t unit = 64;
    int64_t context = request_.context;
    for (const std::vector<Value>& values : both) {
      for (const Value& value : values) {
        if (length_of(value) <= context) continue;
        const int64_t rounded = divide_up(length_of(value), unit) * unit;
        context = std::max(context, std::min(rounded, request_.most_context));
      }
    }
    const auto data =
        std::make_shared<PackedExamples>(name_, std::move(both[0]), std::move(both[1]), context);
    return {format.tokenizer, format.chat_template, data, data->counts(), context};
  }

  OpenedData open_prompts(const ExampleFormat& format) const {
    auto [training, validation] = read_both(read_prompts, format);
    if (training.size() < (validation.empty() ? 2 : 1))
      fail("{} has too few prompts: one is needed to train on, and one to hold out", name_);
    if (validation.empty()) validation = take_held_out(training);
    return {.tokenizer = format.tokenizer,
            .chat_template = format.chat_template,
            .context = request_.context,
            .prompts = {std::move(training), std::move(validation)}};
  }

  OpenedData open_matches(const ExampleFormat& format) const {
    if (!request_.embedding) fail("matches need the rules by which the model embeds");
    const EmbeddingRules& rules = *request_.embedding;
    auto [training, validation] = read_both(
        [&](const Path& path, const ExampleFormat& own) { return read_matches(path, own, rules); },
        format);
    const auto data = std::make_shared<MatchedTexts>(name_, std::move(training),
                                                     std::move(validation), rules.pooling);
    return {format.tokenizer, std::nullopt, data, data->counts(), data->context()};
  }

  OpenedData open_records() const {
    const std::optional<ModelSource> source = tokenizer_source(choice_);
    if (!source || choice_.vocabulary_size > 0)
      fail("{} holds examples, which need the tokenizer of --from or --tokenizer", name_);
    const Tokenizer tokenizer = tokenizer_of(*source, choice_);
    const ExampleFormat format{tokenizer,
                               template_of(source, choice_),
                               end_token(tokenizer, choice_),
                               choice_.parse_special,
                               request_.columns,
                               request_.use == RecordUse::examples ? request_.senses : nullptr};
    if (request_.use == RecordUse::matches) return open_matches(format);
    if (request_.use == RecordUse::prompts) return open_prompts(format);
    if (request_.use == RecordUse::preferences)
      return packed(read_both(read_preferences, format), format);
    std::array both = read_both(read_examples, format);
    if (!is_for_evaluation_) return packed(std::move(both), format);
    const auto data =
        std::make_shared<PackedExamples>(name_, std::move(both[0]), request_.context, true);
    return {tokenizer, format.chat_template, data, data->counts(), request_.context};
  }

  OpenedData open_texts() const {
    std::vector<std::string> texts;
    for (const auto* paths : {&files_.training, &files_.validation})
      std::ranges::transform(*paths, back_inserter(texts), read_text);
    const Tokenizer tokenizer = tokenizer_for_texts(texts, choice_);
    std::vector<int32_t> ids;
    std::vector<int32_t> held_out;
    for (size_t i = 0; i < texts.size(); ++i)
      append(i < files_.training.size() && !is_for_evaluation_ ? ids : held_out,
             tokenizer.encode(texts[i]));
    if (!files_.validation.empty() && held_out.size() < 2)
      fail("{} has {} tokens, and validation needs 2", joined_names(files_.validation),
           held_out.size());
    const auto data =
        is_for_evaluation_ || !held_out.empty()
            ? std::make_shared<TextData>(name_, Tokens(std::move(ids)), Tokens(std::move(held_out)),
                                         TextData::Order::random)
            : std::make_shared<TextData>(name_, std::move(ids));
    return {tokenizer, template_of(choice_.pretrained, choice_), data, std::nullopt,
            request_.context};
  }

  const DataRequest& request_;
  const TokenizerChoice& choice_;
  bool is_for_evaluation_;
  std::string name_ = joined_names(request_.paths);
  DataFiles files_;
};

OpenedData open_mix(const DataRequest& request, const TokenizerChoice& choice) {
  if (request.weights.size() != request.paths.size()) {
    fail("--mix has {} weights, and --data is given {} times", request.weights.size(),
         request.paths.size());
  }
  if (request.use == RecordUse::prompts) fail("prompts for rewards cannot be mixed by weight");
  if (request.use == RecordUse::matches)
    fail("matches cannot be mixed by weight. Without --mix, the files are joined.");
  DataRequest one = request;
  const auto open = [&](size_t index) {
    one.paths = {request.paths[index]};
    return Opener(one, choice, false).open();
  };
  std::vector<OpenedData> parts;
  for (size_t i = 0; i < request.paths.size(); ++i)
    one.context = parts.emplace_back(open(i)).context;

  std::vector<MixedData::Source> sources;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!have_same_tokens(parts[i].tokenizer, parts[0].tokenizer)) {
      fail("{} and {} have different tokenizers. To mix them, name one with --tokenizer.",
           request.paths[0].string(), request.paths[i].string());
    }
    if (i > 0 && parts[i].chat_template) parts[0].chat_template = parts[i].chat_template;
    sources.push_back(
        {(parts[i].context == one.context ? parts[i] : open(i)).data, request.weights[i]});
  }
  return {parts[0].tokenizer, parts[0].chat_template,
          std::make_shared<MixedData>(std::move(sources)), std::nullopt, one.context};
}

}  // namespace

std::string read_text(const Path& path) {
  const std::string bytes = read_unpacked(path);
  if (!is_utf16(bytes)) require_utf8(bytes, path.string());
  return to_plain_text(bytes, path.string());
}

OpenedData open_training_data(const DataRequest& request, const TokenizerChoice& choice) {
  return request.weights.empty() ? Opener(request, choice, false).open()
                                 : open_mix(request, choice);
}

OpenedData open_training_data(const Path& path, const TokenizerChoice& choice, int64_t context) {
  return open_training_data({&path, 1}, choice, context);
}

OpenedData open_training_data(std::span<const Path> paths, const TokenizerChoice& choice,
                              int64_t context) {
  return open_training_data({.paths = {paths.begin(), paths.end()}, .context = context}, choice);
}

OpenedData open_evaluation_data(std::span<const Path> paths, const TokenizerChoice& choice,
                                int64_t context, const Columns& columns) {
  const DataRequest request{
      .paths = {paths.begin(), paths.end()}, .context = context, .columns = columns};
  return Opener(request, choice, true).open();
}

}  // namespace ingot
