#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "ingot/examples.h"

namespace ingot {

/// A whole text as UTF-8, with lines that end in "\n" alone. The file may have a byte order mark,
/// be UTF-16 with one, and have Windows's line ends. Any other encoding is an error.
std::string read_text(const std::filesystem::path& path);

/// Where the tokenizer for some data comes from. The first member that is set decides.
struct TokenizerChoice {
  std::optional<ModelSource> pretrained;  ///< The model that is to be trained further.
  int64_t vocabulary_size = 0;            ///< Of one to learn from a text.
  std::optional<std::string> named;       ///< A model. Empty means one token for each character.
  std::string of_preset;                  ///< The same, but it gives way to the token files' own.
  HubOptions hub = HubOptions::from_environment();
  std::optional<ModelSource> adapter = {};  ///< Of `pretrained`. It may bring a chat template.
  bool parse_special = false;               ///< As in ChatOptions.
};

struct OpenedData {
  Tokenizer tokenizer;
  std::optional<ChatTemplate> chat_template;  ///< Of the model that the tokenizer is from.
  std::shared_ptr<const TrainingData> data;
  std::optional<PackedExamples::Counts> example_counts;
};

/// Reads a text, maps token files, or packs examples into rows of `context`.
OpenedData open_training_data(const std::filesystem::path& path, const TokenizerChoice& choice,
                              int64_t context);
/// Joins several texts, or several files of examples.
OpenedData open_training_data(std::span<const std::filesystem::path> paths,
                              const TokenizerChoice& choice, int64_t context);

/// The same, with all of it in the validation rows. Of token files, those are the held-out ones.
OpenedData open_evaluation_data(std::span<const std::filesystem::path> paths,
                                const TokenizerChoice& choice, int64_t context);

}  // namespace ingot
