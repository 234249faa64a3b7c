#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ingot/embed.h"
#include "ingot/examples.h"

namespace ingot {

/// A whole text as UTF-8, with lines that end in "\n" alone. The file may have a byte order mark,
/// be UTF-16 with one, have Windows's line ends, and be gzipped if its name ends in .gz. Any other
/// encoding is an error.
std::string read_text(const std::filesystem::path& path);

/// Where the tokenizer for some data comes from. The first member that is set decides.
struct TokenizerChoice {
  std::optional<ModelSource> pretrained;  ///< The model that is to be trained further.
  int64_t vocabulary_size = 0;            ///< Of one to learn from a text.
  std::optional<std::string> named;       ///< A model. Empty means one token for each character.
  std::string of_preset;                  ///< The same, but it gives way to the token files' own.
  HubOptions hub = HubOptions::from_environment();
  std::optional<ModelSource> adapter = {};   ///< Of `pretrained`. It may bring a chat template.
  bool parse_special = false;                ///< As in ChatOptions.
  std::filesystem::path chat_template = {};  ///< Jinja to use in place of the model's own.
  std::vector<std::string> new_tokens = {};  ///< Control tokens to add to that of `pretrained`.
};

/// What a run takes from records.
enum class RecordUse : uint8_t { examples, preferences, prompts, matches };

struct DataRequest {
  /// Files, folders, or data sets on the hub. The last two may bring their own part to validate on.
  std::vector<std::filesystem::path> paths;
  std::vector<std::filesystem::path> validation_paths = {};  ///< Without any, a part is held out.
  int64_t context = 256;
  /// If this is more, the context grows to hold the longest example, up to here.
  int64_t most_context = 0;
  Columns columns = {};
  RecordUse use = RecordUse::examples;
  /// One for each path, which are then mixed, and may be of different kinds. Else they are joined.
  std::vector<double> weights = {};
  std::function<Senses()> senses = {};  ///< As in ExampleFormat, for examples.
  std::optional<EmbeddingRules> embedding =
      {};  ///< Matches need them, and decide the context themselves.
};

struct Prompts {
  std::vector<Prompt> training;
  std::vector<Prompt> validation;
};

struct OpenedData {
  Tokenizer tokenizer;
  std::optional<ChatTemplate> chat_template;  ///< Of the model that the tokenizer is from.
  std::shared_ptr<const TrainingData> data;   ///< Null for prompts.
  std::optional<PackedExamples::Counts> example_counts;
  int64_t context = 0;
  Prompts prompts = {};
};

OpenedData open_training_data(const DataRequest& request, const TokenizerChoice& choice);

/// Reads a text, maps token files, or packs examples into rows of `context`.
OpenedData open_training_data(const std::filesystem::path& path, const TokenizerChoice& choice,
                              int64_t context);
/// Joins several texts, or several files of examples.
OpenedData open_training_data(std::span<const std::filesystem::path> paths,
                              const TokenizerChoice& choice, int64_t context);

/// The same, with all of it in the validation rows. Of token files, those are the held-out ones.
OpenedData open_evaluation_data(std::span<const std::filesystem::path> paths,
                                const TokenizerChoice& choice, int64_t context,
                                const Columns& columns = {});

}  // namespace ingot
