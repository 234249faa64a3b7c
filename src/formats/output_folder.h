#pragma once

#include <functional>
#include <optional>

#include "formats/folder_contents.h"

namespace ingot {

/// The one way to write a result into a folder. New files are staged within it and then swapped in,
/// so that after any failure it holds the old result whole, or the new one.
class OutputFolder {
 public:
  /// Makes the folder, locks it, and completes or undoes a swap that a crash broke off.
  explicit OutputFolder(Path folder);
  /// Drops what is staged, and the folder too if it is new and still empty.
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  const Path& path() const { return folder_; }
  bool is_new() const { return !created_.empty(); }
  /// As it was found.
  const FolderContents& contents() const { return *contents_; }

  /// Throws if the folder has a file that is not ours, which the result would replace or be read
  /// with. Names that are `unrelated` to the result do not count.
  void refuse_strangers(const std::function<bool(std::string_view)>& unrelated) const;

  /// Where to write the files for the next swap.
  Path staging() const;

  /// Puts the staged files in place of the `earlier` ones, and readers find no result until all are
  /// there. With none, the files are newer versions of the same result's, and readers always find
  /// it.
  void replace(const FileNames& earlier) const;

 private:
  void place_ready() const;
  void put_back() const;
  void recover() const;

  Path folder_;
  Path
      work_;  // Holds new/ while it is staged, which becomes ready/ once old/ has what it replaces.
  std::vector<Path> created_;
  std::optional<File> lock_;
  std::optional<FolderContents> contents_;
};

}  // namespace ingot
