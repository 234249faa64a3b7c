#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ingot/chat.h"
#include "ingot/examples.h"
#include "ingot/tokenizer.h"

namespace ingot {

struct PrepareOptions {
  /// Without one, a tokenizer is made from the texts.
  std::optional<Tokenizer> tokenizer;
  /// Of the byte-level BPE to learn for that; 0 means one token for each distinct character.
  int64_t vocabulary_size = 0;

  std::string separator;          ///< A token to put after each file, such as "<|endoftext|>".
  int64_t validation_tokens = 0;  ///< Held out at the end; 0 means a tenth, up to 4,194,304.
  int64_t shard_tokens = int64_t{1} << 28;
  int threads = 0;         ///< 0 means one per core.
  bool overwrite = false;  ///< Replaces the data that the folder holds.

  /// Called several times a second.
  std::function<void(int64_t done_bytes, int64_t total_bytes)> on_progress;

  /// For files of examples, as in ExampleFormat.
  std::optional<ChatTemplate> chat_template = {};
  bool parse_special = false;
  Columns columns = {};
};

struct PrepareResult {
  int64_t file_count = 0;
  int64_t text_bytes = 0;
  int64_t token_count = 0;  ///< Those for validation too.
  int64_t validation_tokens = 0;
  int64_t shard_count = 0;
  int64_t vocabulary_size = 0;
};

/// Tokenizes UTF-8 files, and all those within folders, into shards for `open_token_files`. The ids
/// are those of each text encoded whole, and of each example in turn. The memory that it takes does
/// not grow with their size.
PrepareResult prepare(const std::vector<std::filesystem::path>& sources,
                      const std::filesystem::path& folder, const PrepareOptions& options = {});

}  // namespace ingot
