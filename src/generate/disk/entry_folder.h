#pragma once

#include <optional>

#include "device/cpu/thread_pool.h"
#include "formats/file.h"

namespace ingot {

/// A checksum that is the same however many threads share the work.
uint64_t checksum_in_pieces(Bytes bytes, ThreadPool& threads);

/// Files that are each known by a number, within a limit on their size, in a folder that other
/// processes may use too. A file is its label, zeros up to 8 bytes before a multiple of 4,096, the
/// checksum of its contents, and those.
class EntryFolder {
 public:
  using Time = std::filesystem::file_time_type;

  /// Throws unless it can write there.
  EntryFolder(Path path, uint64_t limit_bytes);

  bool has(uint64_t name) const;
  /// Sets the time by which the oldest go first. False if there is no such entry.
  bool touch(uint64_t name, Time time) const;
  /// False unless the entry is there, has that label and size, and is whole.
  bool read(uint64_t name, std::string_view label, std::span<std::byte> contents,
            ThreadPool& threads) const;
  /// Replaces it atomically. One thread at a time may do this, beside others that read.
  void write(uint64_t name, std::string_view label, Bytes contents, Time time);

 private:
  Path path_of(uint64_t name) const;
  /// Removes the oldest until the rest take no more than this.
  void trim(uint64_t size_bytes) const;

  Path path_;
  Path partial_;  // Of this object alone.
  uint64_t limit_bytes_;
  uint64_t allowance_bytes_ = 0;  // That may be written before the folder is measured again.
};

}  // namespace ingot
