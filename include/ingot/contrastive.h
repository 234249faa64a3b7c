#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "ingot/embed.h"
#include "ingot/examples.h"
#include "ingot/objective.h"

namespace ingot {

/// A query, a text that answers it, and perhaps one that does not.
using Match = std::vector<Passage>;

/// From records with `anchor`, `positive` and perhaps `negative`, or with `query` and `answer`.
std::vector<Match> read_matches(const std::filesystem::path& path, const ExampleFormat& format,
                                const EmbeddingRules& rules);

/// A match in each row. Batches have the number of each id's text as `pairs`, and its share in that
/// text's vector as `weights`.
class MatchedTexts final : public TrainingData {
 public:
  /// Holds out a tenth, up to 1,000, if `validation` is empty. `name` is for errors.
  MatchedTexts(std::string name, std::vector<Match> training, std::vector<Match> validation,
               Pooling pooling);

  /// The length of a row, which holds the longest match.
  int64_t context() const { return context_; }
  PackedExamples::Counts counts() const;

  bool is_packed() const override { return true; }
  int64_t training_token_count() const override;
  int64_t validation_token_count() const override;
  void require_context(int64_t context) const override;
  Batch batch(uint64_t seed, int64_t step, int64_t row_count, int64_t context,
              Share share = {}) const override;
  ScoredRows validation_rows(int64_t context) const override;
  std::vector<int32_t> sample() const override;
  uint64_t fingerprint() const override;

 private:
  void append(const Match& match, Batch& batch) const;

  std::string name_;
  std::vector<Match> training_;
  std::vector<Match> validation_;
  Pooling pooling_;
  int64_t context_ = 0;
};

/// Each query has to find its own answer among all the answers and negatives of its batch, by
/// `scale` times their cosines. The embedder gives any dense layers, which are not trained.
std::shared_ptr<const Objective> contrastive_objective(Embedder embedder, float scale = 20);

}  // namespace ingot
