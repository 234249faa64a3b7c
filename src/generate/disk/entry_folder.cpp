#include "generate/disk/entry_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <random>

#include "core/checksum.h"
#include "core/error.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view extension = ".ingot-prefix";
constexpr size_t contents_alignment = 4096;
// A piece that has just been read is still in its core's cache for the checksum.
constexpr size_t piece_bytes = size_t{512} << 10;
// Measuring a folder is slow, so a process does that once for each such part of the limit that it
// writes. It leaves room for a second process to do the same.
constexpr uint64_t allowances_per_limit = 32;

/// `prepare` gets the place and the size of each piece before it is summed.
template <typename Prepare>
uint64_t sum_pieces(Bytes bytes, ThreadPool& threads, const Prepare& prepare) {
  std::vector<uint64_t> sums((bytes.size() + piece_bytes - 1) / piece_bytes);
  threads.for_each(sums.size(), 1, [&](size_t piece, Scratch&) {
    const size_t first = piece * piece_bytes;
    const size_t count = std::min(bytes.size() - first, piece_bytes);
    prepare(first, count);
    sums[piece] = checksum(bytes.subspan(first, count));
  });
  return checksum(std::as_bytes(std::span(sums)));
}

std::string header_of(std::string_view label, uint64_t sum) {
  std::string header(label);
  header.resize((label.size() + sizeof sum + contents_alignment - 1) / contents_alignment *
                contents_alignment);
  std::memcpy(&header[header.size() - sizeof sum], &sum, sizeof sum);
  return header;
}

}  // namespace

uint64_t checksum_in_pieces(Bytes bytes, ThreadPool& threads) {
  return sum_pieces(bytes, threads, [](size_t, size_t) {});
}

// A partial file that a killed process has left goes as any old entry does.
EntryFolder::EntryFolder(Path path, uint64_t limit_bytes)
    : path_(std::move(path)),
      partial_(path_ / fmt::format("partial-{:08x}{:08x}{}", std::random_device()(),
                                   std::random_device()(), extension)),
      limit_bytes_(limit_bytes) {
  if (!is_folder(path_)) {
    make_folders(path_);
    // It will hold what users wrote. Not every file system has permissions.
    std::error_code ignored;
    fs::permissions(path_, fs::perms::owner_all, ignored);
  }
  File(partial_, File::Mode::replace).truncate();
  remove_file(partial_);
  trim(limit_bytes_);
}

Path EntryFolder::path_of(uint64_t name) const {
  return path_ / fmt::format("{:016x}{}", name, extension);
}

bool EntryFolder::has(uint64_t name) const { return is_file(path_of(name)); }

bool EntryFolder::touch(uint64_t name, Time time) const {
  std::error_code error;
  fs::last_write_time(path_of(name), time, error);
  // Another user's file cannot be given a time.
  return !error || has(name);
}

bool EntryFolder::read(uint64_t name, std::string_view label, std::span<std::byte> contents,
                       ThreadPool& threads) const {
  std::string header(header_of(label, 0).size(), '\0');
  std::optional<File> file;
  try {
    file.emplace(path_of(name), File::Mode::read);
    if (file->size_bytes() != header.size() + contents.size()) return false;
    file->read_at(0, std::as_writable_bytes(std::span(header)));
  } catch (const Error&) {
    return false;
  }
  std::atomic<bool> has_failed = false;
  const uint64_t sum = sum_pieces(contents, threads, [&](size_t first, size_t count) {
    try {
      file->read_at(header.size() + first, contents.subspan(first, count));
    } catch (const Error&) {
      has_failed = true;
    }
  });
  return !has_failed && header == header_of(label, sum);
}

// Nothing is flushed: what a power cut damages fails its checksum.
void EntryFolder::write(uint64_t name, std::string_view label, Bytes contents, Time time) {
  ThreadPool alone(1);
  const std::string header = header_of(label, checksum_in_pieces(contents, alone));
  const uint64_t size_bytes = header.size() + contents.size();
  if (size_bytes > limit_bytes_)
    fail("an entry of {} is larger than the limit", format_bytes(size_bytes));
  if (size_bytes > allowance_bytes_) {
    allowance_bytes_ = std::max(limit_bytes_ / allowances_per_limit, size_bytes);
    trim(limit_bytes_ - std::min(2 * allowance_bytes_, limit_bytes_));
  }
  allowance_bytes_ -= size_bytes;
  std::error_code ignored;
  try {
    const File file(partial_, File::Mode::replace);
    file.write(bytes_of(header));
    file.write(contents);
    move_file(partial_, path_of(name));
  } catch (const Error&) {
    fs::remove(partial_, ignored);
    throw;
  }
  touch(name, time);
}

// Another process may remove any of them meanwhile.
void EntryFolder::trim(uint64_t size_bytes) const {
  struct Found {
    Time time;
    uint64_t size_bytes;
    Path path;
  };
  std::vector<Found> files;
  uint64_t total_bytes = 0;
  std::error_code error;
  for (const std::string& name : names_in(path_)) {
    if (!name.ends_with(extension)) continue;
    Found file{fs::last_write_time(path_ / name, error), fs::file_size(path_ / name, error),
               path_ / name};
    if (!error) total_bytes += files.emplace_back(std::move(file)).size_bytes;
  }
  std::ranges::sort(files, {}, &Found::time);
  for (auto file = files.begin(); total_bytes > size_bytes; ++file) {
    fs::remove(file->path, error);
    total_bytes -= file->size_bytes;
  }
}

}  // namespace ingot
