#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "formats/file.h"

namespace ingot {

/// Bytes `begin` to `end` of a text file.
struct TextPart {
  const Path* path;
  MappedFile file;
  size_t begin;
  size_t end;

  std::string_view whole() const { return text_of(file.bytes()); }
  std::string_view text() const { return whole().substr(begin, end - begin); }
  bool ends_file() const { return end == whole().size(); }
};

/// Text files that may be larger than memory, in their plain form.
class Corpus {
 public:
  /// The first offset from `least` onwards where a text may be cut, or else its size.
  using FindCut = std::function<size_t(std::string_view text, size_t least)>;

  /// A folder stands for all the files within it, in order of their paths, apart from hidden ones
  /// and those within `excluded`.
  Corpus(const std::vector<Path>& sources, const Path& excluded);

  int64_t file_count() const { return std::ssize(paths_); }
  int64_t size_bytes() const { return size_bytes_; }

  /// Visits every file in order, in parts of about `part_bytes`.
  void for_each_part(size_t part_bytes, const FindCut& find_cut,
                     const std::function<void(const TextPart&)>& visit) const;

 private:
  std::vector<Path> paths_;
  int64_t size_bytes_ = 0;
};

}  // namespace ingot
