#pragma once

#include <memory>
#include <optional>
#include <string>

#include "flag.h"
#include "ingot/examples.h"

namespace ingot::cli {

/// What the command line says about the tokenizer.
struct TokenizerChoice {
  std::optional<ModelSource> pretrained;
  std::optional<std::string> named;  ///< By --tokenizer. Empty means characters.
  int64_t vocabulary_size = 0;       ///< Of one to learn.
  std::string of_preset;             ///< Gives way to all the others, and to the data's own.
};

Flag vocabulary_flag(int64_t& target);

struct OpenedData {
  Tokenizer tokenizer;
  std::optional<ChatTemplate> chat_template;  ///< Of the model that the tokenizer is from.
  std::shared_ptr<const TrainingData> data;
  std::optional<PackedExamples::Counts> example_counts;
};

/// Reads a text, maps token files, or packs examples into rows of `context`.
OpenedData open_training_data(const std::string& path, const TokenizerChoice& choice,
                              int64_t context);

}  // namespace ingot::cli
