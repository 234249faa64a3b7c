#include "train/data/corpus.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "core/error.h"
#include "core/terminal.h"
#include "formats/packed_file.h"
#include "formats/text_file.h"
#include "text/utf8.h"
#include "train/data/data_kind.h"
#include "train/data/records.h"

namespace ingot {
namespace {

// A file that is not in the plain form is rewritten in memory up to this size, and else on disk.
constexpr size_t max_held_bytes = size_t{4} << 20;

std::vector<Path> files_within(const Path& folder, const Path& excluded) {
  std::vector<Path> paths;
  std::vector<Path> skipped;
  std::error_code error;
  std::filesystem::recursive_directory_iterator entry(folder, error);
  for (; !error && entry != end(entry); entry.increment(error)) {
    const Path& path = entry->path();
    if (is_same_file(path, excluded)) {
      entry.disable_recursion_pending();
    } else if (path.filename().string().starts_with('.') ||
               (!is_file(path) && (!is_folder(path) || entry->is_symlink()))) {
      entry.disable_recursion_pending();
      skipped.push_back(path);
    } else if (is_file(path)) {
      paths.push_back(path);
    }
  }
  if (error) fail("cannot list the files within {}: {}", folder.string(), error.message());
  if (paths.empty()) fail("{} has no files", folder.string());
  if (!skipped.empty()) {
    warn(
        "{} of the names in {} are hidden, links to folders, or no files, and are skipped. The "
        "first is {}.",
        skipped.size(), folder.string(), std::ranges::min(skipped).string());
  }
  std::ranges::sort(paths);
  return paths;
}

TextPart part_of(const Path& path, const MappedFile& file) {
  return {path.string(), std::make_shared<MappedFile>(file), text_of(file.bytes())};
}

TextPart part_of(std::string name, std::string text) {
  const auto held = std::make_shared<std::string>(std::move(text));
  return {std::move(name), held, *held};
}

/// What `write` puts into a file that lasts only as long as it is mapped.
MappedFile map_temporary(const std::function<void(const File&)>& write) {
  const Path path = std::filesystem::temp_directory_path() /
                    fmt::format("ingot-text-{:x}", std::random_device()());
  write_file_with(path, write);
  MappedFile file(path);
  remove_file(path);
  return file;
}

MappedFile map_unpacked(const Path& path) {
  if (!names_packed_file(path)) return MappedFile(path);
  return map_temporary([&](const File& file) {
    for_each_unpacked_piece(path, [&](std::string_view piece) {
      file.write(bytes_of(piece));
      return true;
    });
  });
}

int64_t unpacked_size(const Path& path) {
  if (!names_packed_file(path))
    return static_cast<int64_t>(File(path, File::Mode::read).size_bytes());
  int64_t size_bytes = 0;
  for_each_unpacked_piece(path, [&](std::string_view piece) {
    size_bytes += std::ssize(piece);
    return true;
  });
  return size_bytes;
}

TextPart open_plain_text(const Path& path) {
  const MappedFile original = map_unpacked(path);
  const std::string_view bytes = text_of(original.bytes());
  if (is_plain_text(bytes)) return part_of(path, original);
  if (!is_utf16(bytes)) require_utf8(bytes, path.string());
  if (bytes.size() <= max_held_bytes)
    return part_of(path.string(), to_plain_text(bytes, path.string()));
  return part_of(path, map_temporary([&](const File& file) {
                   for_each_plain_piece(bytes, path.string(), [&](std::string_view piece) {
                     file.write(bytes_of(piece));
                   });
                 }));
}

}  // namespace

Corpus::Corpus(const std::vector<Path>& sources, const Path& excluded, Columns columns)
    : columns_(std::move(columns)) {
  for (const Path& source : sources) {
    std::error_code ignored;
    if (std::filesystem::is_other(source, ignored)) {
      fail("{} is a pipe or a device, which cannot be mapped. Save it to a file.", source.string());
    }
    if (is_same_file(source, excluded)) {
      fail("{} cannot hold both the texts and their tokens. Choose another --out.",
           source.string());
    }
    for (const Path& path :
         is_folder(source) ? files_within(source, excluded) : std::vector{source}) {
      size_bytes_ += unpacked_size(path);
      files_.push_back({path, kind_of_data(path, columns_, path != source) == DataKind::examples});
    }
  }
}

void Corpus::for_each_part(size_t part_bytes, const FindCut& find_cut,
                           const std::function<void(const TextPart&)>& visit) const {
  for (const auto& [path, has_examples] : files_) {
    TextPart part = open_plain_text(path);
    if (has_examples) {
      for_each_record(part.whole, path, columns_,
                      [&](std::string_view text, const std::string& place) {
                        TextPart record = part_of(place, std::string(text));
                        record.end = text.size();
                        record.is_record = true;
                        visit(record);
                      });
      continue;
    }
    do {
      part.begin = part.end;
      part.end = find_cut(part.whole, part.begin + part_bytes);
      visit(part);
    } while (!part.ends_file());
  }
}

}  // namespace ingot
