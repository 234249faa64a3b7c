#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "os/file.h"

namespace ingot {

using Path = std::filesystem::path;
using Bytes = std::span<const std::byte>;

inline Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Throws if two of a file's tensors share a byte, or if `alignment` or more bytes of `data` follow
/// the last, as when a download was appended to the start of another.
void require_whole(const std::string& name, std::vector<Bytes> tensors, Bytes data,
                   size_t alignment);

/// An open file. Every failure names it.
class File {
 public:
  using Mode = os::FileMode;

  File(Path path, Mode mode);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  size_t size_bytes() const;
  /// Works on pipes too.
  std::string read_to_end() const;
  /// Fills all of `bytes`. Several threads may call this at once.
  void read_at(size_t offset_bytes, std::span<std::byte> bytes) const;
  void write(Bytes bytes) const;
  void truncate() const;
  /// Returns once the contents would survive a power cut.
  void flush() const;
  /// Waits until no other process holds the lock, and holds it until the file is closed.
  void lock() const;
  /// False if another process holds it, or has renamed the file since it was opened. A file system
  /// without locks grants them all.
  bool try_lock() const;

 private:
  friend class MappedFile;

  Path path_;
  os::FileHandle handle_;
};

/// A file's bytes, paged in as they are read. Copies share the mapping.
class MappedFile {
 public:
  /// Fills `destination` with a file's bytes from `offset` on.
  using Fetcher = std::function<void(size_t offset, std::span<std::byte> destination)>;

  explicit MappedFile(const Path& path);
  /// A remote file. Its bytes read as zeros, and take no memory, until they are fetched.
  MappedFile(Path name, size_t size_bytes, Fetcher fetcher);

  Bytes bytes() const { return {static_cast<const std::byte*>(address_.get()), size_bytes_}; }

  const Path& path() const { return path_; }

  bool is_remote() const { return static_cast<bool>(fetcher_); }
  /// Makes a part of `bytes()` hold the file's contents, as all of a local file's do.
  void fetch(Bytes part) const;

  /// Frees the memory of the pages that have been read. Reading them again reloads them.
  void release() const;

 private:
  Path path_;
  std::shared_ptr<void> address_;
  size_t size_bytes_ = 0;
  Fetcher fetcher_;
};

/// False also where the path cannot be examined.
bool is_file(const Path& path);
bool is_folder(const Path& path);
/// Also through links.
bool is_same_file(const Path& first, const Path& second);
/// Whether `path` is a file whose bytes start so.
bool starts_with(const Path& path, std::string_view start);

/// In order. Empty if there is no such folder.
std::vector<std::string> names_in(const Path& folder);

/// Whether `name` is a single path component, which cannot lead out of the folder it is added to.
bool is_plain_name(std::string_view name);
/// Whether `path` is made of such names alone.
bool is_plain_path(const Path& path);

void make_folders(const Path& path);
void move_file(const Path& from, const Path& to);
/// Both do nothing if there is no such thing.
void remove_file(const Path& path);
void remove_tree(const Path& path);
/// Returns once the folder's names would survive a power cut.
void flush_folder(const Path& path);

std::string read_file(const Path& path);

/// Replaces the file atomically: after a crash or a full disk, the old contents are still there.
void write_file(const Path& path, const std::vector<Bytes>& parts);
void write_file(const Path& path, std::string_view text);
/// For contents that are made piece by piece.
void write_file_with(const Path& path, const std::function<void(const File&)>& write);

}  // namespace ingot
