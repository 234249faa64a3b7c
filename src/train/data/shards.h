#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "formats/file.h"
#include "ingot/data.h"

// Ingot's own token files, whose format docs/data.md describes.

namespace ingot {

/// Whether the folder has a manifest.
bool holds_shards(const Path& folder);

TokenFiles open_shards(const Path& folder);

/// The ids that follow a file's header. They keep the mapping alive.
Tokens::Piece map_ids(const MappedFile& file, size_t header_bytes, int id_bytes);

/// Fills an empty folder.
class ShardWriter {
 public:
  ShardWriter(Path folder, Tokenizer tokenizer, int64_t shard_tokens);

  void append(std::span<const int32_t> ids);

  /// The last `validation_tokens` of all that were appended are held out.
  void finish(int64_t validation_tokens);

  int64_t token_count() const { return token_count_; }
  int64_t shard_count() const { return shard_count_; }

 private:
  void start_shard();

  Path folder_;
  Tokenizer tokenizer_;
  int64_t shard_tokens_;
  int id_bytes_;
  int64_t token_count_ = 0;
  int64_t shard_count_ = 0;
  std::optional<File> file_;
};

}  // namespace ingot
