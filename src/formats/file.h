#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The library's only use of the operating system's file calls.

namespace ingot {

using Path = std::filesystem::path;
using Bytes = std::span<const std::byte>;

inline Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Whether no two of the ranges share a byte.
bool are_disjoint(std::vector<Bytes> ranges);

/// An open file. Every failure names it.
class File {
 public:
  enum class Mode { read, replace, append };

  File(Path path, Mode mode);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  size_t size_bytes() const;
  /// Works on pipes too.
  std::string read_to_end() const;
  void write(Bytes bytes) const;
  void truncate() const;
  /// Returns once the contents would survive a power cut.
  void flush() const;
  /// Waits until no other process holds the lock, and holds it until the file is closed.
  void lock() const;

 private:
  friend class MappedFile;

  Path path_;
  int descriptor_;
};

/// A file's bytes, paged in as they are read. Copies share the mapping.
class MappedFile {
 public:
  explicit MappedFile(const Path& path);

  Bytes bytes() const { return {static_cast<const std::byte*>(address_.get()), size_bytes_}; }

  /// Frees the memory of the pages that have been read. Reading them again reloads them.
  void release() const;

 private:
  std::shared_ptr<void> address_;
  size_t size_bytes_ = 0;
};

/// False also where the path cannot be examined.
bool is_file(const Path& path);
bool is_folder(const Path& path);

/// Whether `name` is a single path component, which cannot lead out of the folder it is added to.
bool is_plain_name(std::string_view name);

void make_folders(const Path& path);
void move_file(const Path& from, const Path& to);
/// Does nothing if there is no such file.
void remove_file(const Path& path);

std::string read_file(const Path& path);

/// Replaces the file atomically: after a crash or a full disk, the old contents are still there.
void write_file(const Path& path, const std::vector<Bytes>& parts);
void write_file(const Path& path, std::string_view text);
/// For contents that are made piece by piece.
void write_file_with(const Path& path, const std::function<void(const File&)>& write);

}  // namespace ingot
