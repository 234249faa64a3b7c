#include <algorithm>
#include <array>

#include "core/hash.h"
#include "ingot/contrastive.h"
#include "ops/shared/launch.h"
#include "text/words.h"
#include "train/data/epochs.h"
#include "train/data/held_out.h"
#include "train/data/read_all.h"
#include "train/data/record_fields.h"

namespace ingot {
namespace {

constexpr std::array query_keys{"anchor", "query", "question", "sentence1", "prompt"};
constexpr std::array answer_keys{"positive", "pos",       "answer",    "passage",
                                 "document", "sentence2", "completion"};
constexpr std::array negative_keys{"negative", "neg", "negative_1"};

/// Nothing if the record has none of the keys. Of a list, the first counts.
std::optional<std::string> take_any(RecordFields& record, std::span<const char* const> keys) {
  const auto key = std::ranges::find_if(keys, [&](const char* it) { return record.has(it); });
  if (key == keys.end()) return std::nullopt;
  const RecordFields::Json* list = record.take(*key);
  if (list == nullptr || !list->is_array() || !list->front().is_string())
    return record.take_text(*key);
  if (list->size() > 1)
    record.note(fmt::format("have several texts as {:?}, of which the first is used", *key));
  return list->front().get<std::string>();
}

ReadRecord<Match> read_match(std::string_view text, const ExampleFormat& format,
                             const EmbeddingRules& rules) {
  RecordFields record(text, format.columns);
  const std::optional<std::string> query = take_any(record, query_keys);
  const std::optional<std::string> answer = take_any(record, answer_keys);
  const std::optional<std::string> negative = take_any(record, negative_keys);
  if (!query || !answer)
    record.reject(R"(an "anchor" and a "positive")", "anchor=NAME,positive=NAME");
  for (const char* key : {"score", "label"}) {
    if (record.has(key))
      fail(
          "the record has a {0:?}, and every pair would be learnt as a match. If that is meant, "
          "give --columns {0}=",
          key);
  }
  if (trim(*query).empty() || trim(*answer).empty())
    return {{}, {"have an empty text, and are skipped"}};
  Match match{rules.encode_query(format.tokenizer, *query),
              rules.encode_document(format.tokenizer, *answer)};
  if (!trim(negative.value_or("")).empty())
    match.push_back(rules.encode_document(format.tokenizer, *negative));
  record.note_untaken();
  return {std::move(match), std::move(record.notes())};
}

int64_t length_of(const Match& match) {
  int64_t length = 0;
  for (const Passage& passage : match) length += std::ssize(passage.ids);
  return length;
}

int64_t token_count(const std::vector<Match>& matches) {
  int64_t count = 0;
  for (const Match& match : matches) count += length_of(match);
  return count;
}

}  // namespace

std::vector<Match> read_matches(const Path& path, const ExampleFormat& format,
                                const EmbeddingRules& rules) {
  return read_all(path, format, [&](std::string_view text, const ExampleFormat& own) {
    return read_match(text, own, rules);
  });
}

MatchedTexts::MatchedTexts(std::string name, std::vector<Match> training,
                           std::vector<Match> validation, Pooling pooling)
    : name_(std::move(name)),
      training_(std::move(training)),
      validation_(std::move(validation)),
      pooling_(pooling) {
  if (training_.size() < (validation_.empty() ? 3 : 2))
    fail("{} has too few pairs: two are needed to train on, and one to hold out", name_);
  if (validation_.empty()) validation_ = take_held_out(training_);
  constexpr int64_t unit = 8;
  for (const auto* part : {&training_, &validation_}) {
    for (const Match& match : *part) {
      if (match.size() < 2 || match.size() > 3 ||
          std::ranges::any_of(match, [](const Passage& it) { return it.ids.empty(); }))
        fail("{}: a match needs two or three texts, each with tokens", name_);
      context_ = std::max(context_, divide_up(length_of(match), unit) * unit);
    }
  }
}

PackedExamples::Counts MatchedTexts::counts() const {
  const auto is_cut = [](const Match& match) {
    return std::ranges::any_of(match, &Passage::is_cut);
  };
  return {.examples = std::ssize(training_) + std::ssize(validation_),
          .truncated =
              std::ranges::count_if(training_, is_cut) + std::ranges::count_if(validation_, is_cut),
          .held_out = std::ssize(validation_),
          .rows = std::ssize(training_)};
}

int64_t MatchedTexts::training_token_count() const { return token_count(training_); }
int64_t MatchedTexts::validation_token_count() const { return token_count(validation_); }

void MatchedTexts::require_context(int64_t context) const {
  if (context != context_) fail("{} has rows of {}, not {}", name_, context_, context);
}

void MatchedTexts::append(const Match& match, Batch& batch) const {
  const size_t end = batch.inputs.size() + context_;
  for (int32_t number = 0; const Passage& passage : match) {
    std::ranges::copy(passage.ids, back_inserter(batch.inputs));
    std::ranges::copy(pooling_weights(passage, pooling_), back_inserter(batch.weights));
    for (int32_t i = 0; i < std::ssize(passage.ids); ++i) batch.positions.push_back(i);
    batch.pairs.resize(batch.inputs.size(), number++);
  }
  for (std::vector<int32_t>* field : {&batch.inputs, &batch.positions, &batch.pairs})
    field->resize(end);
  batch.weights.resize(end);
  batch.targets.resize(end, ignored_target);
}

Batch MatchedTexts::batch(uint64_t seed, int64_t step, int64_t row_count, int64_t context,
                          Share share) const {
  require_context(context);
  Batch batch;
  for (int64_t row = share.begin(row_count); row < share.end(row_count); ++row)
    append(training_[item_in_epochs(step * row_count + row, std::ssize(training_), seed)], batch);
  return batch;
}

ScoredRows MatchedTexts::validation_rows(int64_t context) const {
  require_context(context);
  return {.count = std::ssize(validation_),
          .token_count = std::ssize(validation_) * context,
          .append = [this](int64_t row, Batch& batch) { append(validation_[row], batch); }};
}

std::vector<int32_t> MatchedTexts::sample() const {
  std::vector<int32_t> ids;
  for (const auto* part : {&training_, &validation_}) {
    for (const Match& match : *part) {
      for (const Passage& passage : match) std::ranges::copy(passage.ids, back_inserter(ids));
    }
  }
  return ids;
}

uint64_t MatchedTexts::fingerprint() const {
  const std::vector<int32_t> ids = sample();
  return stable_hash(std::as_bytes(std::span(ids)));
}

}  // namespace ingot
