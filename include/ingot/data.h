#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ingot/percept.h"
#include "ingot/tokenizer.h"
#include "ingot/tokens.h"

namespace ingot {

/// Rows of token ids, one after another, and for each id the one that should follow it.
struct Batch {
  std::vector<int32_t> inputs;
  std::vector<int32_t> targets;  ///< `ignored_target` where nothing is to be predicted.
  /// Only for packed examples: each id's position within its example.
  std::vector<int32_t> positions;
  /// Only for an objective that asks: a number for each id, and its pair's number within its row.
  std::vector<float> weights = {};
  std::vector<int32_t> pairs = {};
  /// Those of each packed example that has any, by the place of its first id.
  std::map<size_t, std::vector<Percept>> percepts = {};
};

/// One of `count` equal parts of some work.
struct Share {
  int index = 0;
  int count = 1;

  /// Of this part of `size` things.
  int64_t begin(int64_t size) const { return size * index / count; }
  int64_t end(int64_t size) const { return size * (index + 1) / count; }
};

/// Rows of one length to evaluate a model on.
struct ScoredRows {
  int64_t count = 0;
  int64_t token_count = 0;  ///< At most this many are predicted in all of them.
  /// Adds a row to a batch.
  std::function<void(int64_t row, Batch&)> append;
};

/// Windows that do not overlap, which predict every token but the first.
ScoredRows windows_of(const Tokens& ids, int64_t context);

/// What the trainer learns from, with a part that is held out for validation.
class TrainingData {
 public:
  virtual ~TrainingData() = default;

  /// Whether its batches have positions.
  virtual bool is_packed() const = 0;
  virtual int64_t training_token_count() const = 0;
  virtual int64_t validation_token_count() const = 0;

  /// Throws if it cannot give rows of this length.
  virtual void require_context(int64_t context) const = 0;

  /// A share of the `row_count` rows of a step. Each depends only on the seed, the step and its own
  /// number, so a run resumes exactly, and sees the same rows however they are divided.
  virtual Batch batch(uint64_t seed, int64_t step, int64_t row_count, int64_t context,
                      Share share = {}) const = 0;

  /// They last as long as this object.
  virtual ScoredRows validation_rows(int64_t context) const = 0;

  /// Ids to check before training: all that are in memory, and otherwise stretches spread over the
  /// data, as files may take too long to read.
  virtual std::vector<int32_t> sample() const = 0;
  /// A hash by which a checkpoint recognises the data.
  virtual uint64_t fingerprint() const = 0;

  /// The greatest among its pictures and sounds, or 0 without any.
  virtual int64_t percept_depth() const { return 0; }
};

/// One long sequence of tokens.
class TextData final : public TrainingData {
 public:
  /// How the rows of batches are chosen.
  enum class Order {
    random,  ///< Each starts anywhere, which makes the most of a short text.
    epochs,  ///< Windows that do not overlap, each once in an epoch, and shuffled anew for each.
  };

  /// Holds out the last tenth, and takes rows in random order. `name` is for errors.
  TextData(std::string name, std::vector<int32_t> ids);
  TextData(std::string name, Tokens training, Tokens validation, Order order);

  const std::string& name() const { return name_; }
  const Tokens& training() const { return training_; }
  const Tokens& validation() const { return validation_; }

  bool is_packed() const override { return false; }
  int64_t training_token_count() const override { return training_.size(); }
  int64_t validation_token_count() const override { return validation_.size(); }
  void require_context(int64_t context) const override;
  Batch batch(uint64_t seed, int64_t step, int64_t row_count, int64_t context,
              Share share = {}) const override;
  ScoredRows validation_rows(int64_t context) const override {
    return windows_of(validation_, context);
  }
  std::vector<int32_t> sample() const override;
  uint64_t fingerprint() const override;

 private:
  std::string name_;
  Tokens training_;
  Tokens validation_;
  Order order_ = Order::random;
  bool is_in_memory_ = false;
};

/// Rows from several sources, in proportion to their weights. Each goes through its own rows in its
/// own order, so a small one repeats. Validation has the same proportions.
class MixedData final : public TrainingData {
 public:
  struct Source {
    std::shared_ptr<const TrainingData> data;
    double weight = 1;
  };

  explicit MixedData(std::vector<Source> sources);

  bool is_packed() const override;
  int64_t training_token_count() const override;
  int64_t validation_token_count() const override;
  void require_context(int64_t context) const override;
  Batch batch(uint64_t seed, int64_t step, int64_t row_count, int64_t context,
              Share share = {}) const override;
  ScoredRows validation_rows(int64_t context) const override;
  std::vector<int32_t> sample() const override;
  uint64_t fingerprint() const override;
  int64_t percept_depth() const override;

 private:
  /// Which source has a row of the whole run, and its number there.
  std::pair<size_t, int64_t> locate(int64_t row) const;
  void fill_positions(Batch& batch, int64_t context) const;

  std::vector<Source> sources_;  // The weights sum to 1.
};

/// Token files, mapped into memory and taken in epochs.
struct TokenFiles {
  TextData data;
  std::optional<Tokenizer> tokenizer;  ///< The one that made them, where the files say.
};

/// Whether `path` is for `open_token_files` rather than a text: a folder, or a .bin file.
bool names_token_files(const std::filesystem::path& path);

/// From a folder that `prepare` wrote, or a folder or .bin file of llm.c's or nanoGPT's.
TokenFiles open_token_files(const std::filesystem::path& path);

}  // namespace ingot
