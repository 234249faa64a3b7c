#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/file.h"
#include "ingot/examples.h"

namespace ingot {

/// Bytes `begin` to `end` of a text file, or one record of a file of examples.
struct TextPart {
  std::string name;  ///< For errors.
  std::shared_ptr<const void> owner;
  std::string_view whole;
  size_t begin = 0;
  size_t end = 0;
  bool is_record = false;

  std::string_view text() const { return whole.substr(begin, end - begin); }
  bool ends_file() const { return end == whole.size(); }
};

/// Files of text or of examples that may be larger than memory, in their plain form.
class Corpus {
 public:
  /// The first offset from `least` onwards where a text may be cut, or else its size.
  using FindCut = std::function<size_t(std::string_view text, size_t least)>;

  /// A folder stands for all the files within it, in order of their paths, apart from those within
  /// `excluded`, and from hidden ones and links to folders, of which it warns.
  Corpus(const std::vector<Path>& sources, const Path& excluded, Columns columns = {});

  const Columns& columns() const { return columns_; }
  int64_t file_count() const { return std::ssize(files_); }
  int64_t size_bytes() const { return size_bytes_; }

  /// Visits every file in order, by record or in parts of about `part_bytes`.
  void for_each_part(size_t part_bytes, const FindCut& find_cut,
                     const std::function<void(const TextPart&)>& visit) const;

 private:
  struct Entry {
    Path path;
    bool has_examples;
  };

  Columns columns_;
  std::vector<Entry> files_;
  int64_t size_bytes_ = 0;
};

}  // namespace ingot
