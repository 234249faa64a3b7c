#pragma once

#include <optional>
#include <string>
#include <utility>

#include "flag.h"
#include "ingot/data.h"

namespace ingot::cli {

/// What the command line says about the tokenizer.
struct TokenizerChoice {
  std::optional<ModelSource> pretrained;
  std::optional<std::string> named;  ///< By --tokenizer. Empty means characters.
  int64_t vocabulary_size = 0;       ///< Of one to learn.
  std::string of_preset;             ///< Gives way to all the others, and to the data's own.
};

Flag vocabulary_flag(int64_t& target);

/// Reads a text, or maps token files.
std::pair<Tokenizer, TextData> open_training_data(const std::string& path,
                                                  const TokenizerChoice& choice);

}  // namespace ingot::cli
