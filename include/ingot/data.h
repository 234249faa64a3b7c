#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ingot/tokenizer.h"
#include "ingot/tokens.h"

namespace ingot {

/// Rows of token ids, one after another, and for each id the one that should follow it.
struct Batch {
  std::vector<int32_t> inputs;
  std::vector<int32_t> targets;  ///< `ignored_target` where nothing is to be predicted.
};

/// One of `count` equal parts of some work.
struct Share {
  int index = 0;
  int count = 1;
};

/// Tokens to train on, and others that are held out for validation.
class TextData {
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

  /// Throws if the training part cannot fill one row.
  void require_context(int64_t context) const;

  /// A share of the `row_count` rows of a step. Each depends only on the seed, the step and its own
  /// number, so a run resumes exactly, and sees the same rows however they are divided.
  Batch batch(uint64_t seed, int64_t step, int64_t row_count, int64_t context,
              Share share = {}) const;

  /// Ids to check and recognise the data by: all of a text that was given as a vector, and
  /// otherwise stretches spread over it, as files may take too long to read.
  std::vector<int32_t> sample() const;

 private:
  std::string name_;
  Tokens training_;
  Tokens validation_;
  Order order_ = Order::random;
  bool is_in_memory_ = false;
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
