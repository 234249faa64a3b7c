#include "train/data/corpus.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "core/error.h"
#include "formats/text_file.h"
#include "text/utf8.h"

namespace ingot {
namespace {

std::vector<Path> files_within(const Path& folder, const Path& excluded) {
  std::vector<Path> paths;
  std::error_code error;
  std::filesystem::recursive_directory_iterator entry(folder, error);
  for (; !error && entry != end(entry); entry.increment(error)) {
    const Path& path = entry->path();
    std::error_code ignored;
    if (path.filename().string().starts_with('.') ||
        std::filesystem::equivalent(path, excluded, ignored)) {
      entry.disable_recursion_pending();
    } else if (is_file(path)) {
      paths.push_back(path);
    }
  }
  if (error) fail("cannot list the files within {}: {}", folder.string(), error.message());
  if (paths.empty()) fail("{} has no files", folder.string());
  std::ranges::sort(paths);
  return paths;
}

/// A file that is not in the plain form is rewritten, into one that only the mapping keeps.
MappedFile map_plain_text(const Path& path) {
  MappedFile original(path);
  const std::string_view bytes = text_of(original.bytes());
  if (is_plain_text(bytes)) return original;
  if (!is_utf16(bytes)) require_utf8(bytes, path.string());

  const Path copy = std::filesystem::temp_directory_path() /
                    fmt::format("ingot-text-{:x}", std::random_device()());
  write_file_with(copy, [&](const File& file) {
    for_each_plain_piece(bytes, path.string(),
                         [&](std::string_view piece) { file.write(bytes_of(piece)); });
  });
  MappedFile plain(copy);
  remove_file(copy);
  return plain;
}

}  // namespace

Corpus::Corpus(const std::vector<Path>& sources, const Path& excluded) {
  for (const Path& source : sources) {
    std::error_code ignored;
    if (std::filesystem::is_other(source, ignored)) {
      fail("{} is a pipe or a device, which cannot be mapped. Save it to a file.", source.string());
    }
    if (std::filesystem::equivalent(source, excluded, ignored)) {
      fail("{} cannot hold both the texts and their tokens. Choose another --out.",
           source.string());
    }
    for (const Path& path :
         is_folder(source) ? files_within(source, excluded) : std::vector{source}) {
      size_bytes_ += static_cast<int64_t>(File(path, File::Mode::read).size_bytes());
      paths_.push_back(path);
    }
  }
}

void Corpus::for_each_part(size_t part_bytes, const FindCut& find_cut,
                           const std::function<void(const TextPart&)>& visit) const {
  for (const Path& path : paths_) {
    TextPart part{&path, map_plain_text(path), 0, 0};
    do {
      part.begin = part.end;
      part.end = find_cut(part.whole(), part.begin + part_bytes);
      visit(part);
    } while (!part.ends_file());
  }
}

}  // namespace ingot
