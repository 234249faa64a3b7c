#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ingot/chat.h"
#include "ingot/data.h"
#include "ingot/senses.h"
#include "ingot/tokenizer.h"

namespace ingot {

/// One text or conversation to learn from.
struct Example {
  std::vector<int32_t> ids;
  std::vector<bool> is_scored;  ///< For each id, whether predicting it counts in the loss.
  std::vector<Percept> percepts = {};
};

/// One prompt, with a better reply and with a worse.
struct Preference {
  Example chosen;
  Example rejected;
};

/// What a model is to reply to, for a reward.
struct Prompt {
  std::vector<int32_t> ids;
  std::string record;  ///< All that the file says of it, as a JSON object on one line.
  std::optional<std::string> answer = {};
};

/// For a field such as "prompt", the name that the file has instead. An empty name hides the field.
using Columns = std::map<std::string, std::string>;

/// How records become tokens.
struct ExampleFormat {
  Tokenizer tokenizer;
  std::optional<ChatTemplate> chat_template;
  std::optional<int32_t> end_token;  ///< Follows each text that no template has ended.
  bool parse_special = false;        ///< As in ChatOptions.
  Columns columns = {};
  /// Is called for each record with pictures or sounds. Without it, such a record is an error.
  std::function<Senses()> senses = {};
  std::filesystem::path folder = {};  ///< Where their paths start. Reading a file sets it.
};

/// Whether `path` is for `read_examples`: it ends in .jsonl, .ndjson, .json, .csv, .tsv or
/// .parquet, or in one of those and .gz.
bool names_examples(const std::filesystem::path& path);

/// From JSON Lines, a JSON array or a table, whose records hold `messages`, `prompt` and
/// `completion`, or `text`. A bad record is an error that names its line. What is skipped or not
/// used is counted in a warning on stderr.
std::vector<Example> read_examples(const std::filesystem::path& path, const ExampleFormat& format);
/// Likewise, from records with `chosen` and `rejected`.
std::vector<Preference> read_preferences(const std::filesystem::path& path,
                                         const ExampleFormat& format);
/// Likewise, from records with a `prompt` or `messages`.
std::vector<Prompt> read_prompts(const std::filesystem::path& path, const ExampleFormat& format);

/// Examples packed into rows of one length, in which they do not see each other. Each epoch takes
/// the rows in an order of its own.
class PackedExamples final : public TrainingData {
 public:
  /// Of preferences, a pair counts as one example.
  struct Counts {
    int64_t examples = 0;
    int64_t truncated = 0;  ///< Were longer than a row, and lost their end.
    int64_t dropped = 0;    ///< Of those, the ones that had no scored token left.
    int64_t held_out = 0;
    int64_t rows = 0;  ///< Of an epoch.
  };

  static constexpr int64_t max_pairs_in_row = 32;

  /// Holds out a tenth of the examples, up to 1,000, spread evenly, or all if they are only for
  /// evaluation. `name` is for errors.
  PackedExamples(std::string name, std::vector<Example> examples, int64_t context,
                 bool holds_out_all = false);
  /// Holds out none, unless `validation` is empty.
  PackedExamples(std::string name, std::vector<Example> training, std::vector<Example> validation,
                 int64_t context);
  /// Both sides of a pair lie in one row. Batches then have `pairs`, and `weights` of 1 for the
  /// chosen side and -1 for the other.
  PackedExamples(std::string name, std::vector<Preference> training,
                 std::vector<Preference> validation, int64_t context);

  const Counts& counts() const { return counts_; }

  bool is_packed() const override { return true; }
  int64_t training_token_count() const override { return token_count(training_); }
  int64_t validation_token_count() const override { return token_count(validation_); }
  void require_context(int64_t context) const override;
  Batch batch(uint64_t seed, int64_t step, int64_t row_count, int64_t context,
              Share share = {}) const override;
  ScoredRows validation_rows(int64_t context) const override;
  std::vector<int32_t> sample() const override;
  uint64_t fingerprint() const override;
  int64_t percept_depth() const override { return percept_depth_; }

 private:
  using Row = std::vector<Example>;

  /// Each item is an example or a pair, which stays together.
  void take(std::vector<Row> training, std::vector<Row> validation, bool holds_out_all);
  std::vector<Row> trimmed(std::vector<Row> items, int64_t least_count);
  static int64_t token_count(const std::vector<Row>& rows);
  void append(const Row& row, Batch& batch) const;

  std::string name_;
  int64_t context_;
  bool has_pairs_ = false;
  int64_t percept_depth_ = 0;
  Counts counts_;
  std::vector<Row> training_;
  std::vector<Row> validation_;
};

}  // namespace ingot
