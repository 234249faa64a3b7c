#include "formats/file.h"

#include <algorithm>
#include <array>
#include <system_error>

#include "core/error.h"

namespace ingot {
namespace {

void check(const std::error_code& error, std::string_view action, const Path& path) {
  if (error) fail("cannot {} {}: {}", action, path.string(), error.message());
}

template <typename Call>
auto checked(std::string_view action, const Path& path, const Call& call) {
  try {
    return call();
  } catch (const std::system_error& error) {
    fail("cannot {} {}: {}", action, path.string(), error.code().message());
  }
}

}  // namespace

void require_whole(const std::string& name, std::vector<Bytes> tensors, Bytes data,
                   size_t alignment) {
  std::erase_if(tensors, [](Bytes range) { return range.empty(); });
  std::ranges::sort(tensors, {}, &Bytes::data);
  const std::byte* end = data.data();
  for (const Bytes tensor : tensors) {
    if (tensor.data() < end) fail("{} is damaged: two of its tensors overlap", name);
    end = tensor.data() + tensor.size();
  }
  if (const auto extra = static_cast<size_t>(data.data() + data.size() - end); extra >= alignment) {
    fail("{} is damaged: {} bytes follow its last tensor. Copy or download it again.", name, extra);
  }
}

File::File(Path path, Mode mode)
    : path_(std::move(path)), handle_(checked(mode == Mode::read ? "read" : "write", path_, [&] {
        return os::open_file(path_, mode);
      })) {}

File::~File() { os::close(handle_); }

size_t File::size_bytes() const {
  return checked("examine", path_, [&] { return os::size_bytes(handle_); });
}

std::string File::read_to_end() const {
  std::string text;
  std::array<std::byte, 65536> block;
  const auto read_block = [&] { return os::read_some(handle_, block); };
  while (const size_t count = checked("read", path_, read_block))
    text += text_of(std::span(block).first(count));
  return text;
}

void File::read_at(size_t offset_bytes, std::span<std::byte> bytes) const {
  const auto read_some = [&] { return os::read_some_at(handle_, offset_bytes, bytes); };
  while (!bytes.empty()) {
    const size_t count = checked("read", path_, read_some);
    if (count == 0) fail("{} ends too soon", path_.string());
    offset_bytes += count;
    bytes = bytes.subspan(count);
  }
}

void File::write(Bytes bytes) const {
  const auto write_some = [&] { return os::write_some(handle_, bytes); };
  while (!bytes.empty()) bytes = bytes.subspan(checked("write", path_, write_some));
}

void File::truncate() const {
  checked("write", path_, [&] { os::truncate(handle_); });
}

void File::flush() const {
  checked("write", path_, [&] { os::flush(handle_); });
}

void File::lock() const {
  checked("lock", path_, [&] { os::lock(handle_); });
}

bool File::try_lock() const { return os::try_lock(handle_, path_); }

MappedFile::MappedFile(const Path& path) : path_(path) {
  const File file(path, File::Mode::read);
  size_bytes_ = file.size_bytes();
  if (size_bytes_ > 0)
    address_ = checked("map", path_, [&] { return os::map_file(file.handle_, size_bytes_); });
}

MappedFile::MappedFile(Path name, size_t size_bytes, Fetcher fetcher)
    : path_(std::move(name)), size_bytes_(size_bytes), fetcher_(std::move(fetcher)) {
  if (size_bytes_ > 0) address_ = checked("map", path_, [&] { return os::map_zeros(size_bytes_); });
}

void MappedFile::fetch(Bytes part) const {
  if (!is_remote() || part.empty()) return;
  const auto offset = static_cast<size_t>(part.data() - bytes().data());
  fetcher_(offset, {static_cast<std::byte*>(address_.get()) + offset, part.size()});
}

void MappedFile::release() const {
  if (!is_remote()) os::forget_pages(address_.get(), size_bytes_);
}

bool is_file(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

bool is_folder(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

bool is_same_file(const Path& first, const Path& second) {
  std::error_code ignored;
  return std::filesystem::equivalent(first, second, ignored);
}

bool starts_with(const Path& path, std::string_view start) {
  return is_file(path) && text_of(MappedFile(path).bytes()).starts_with(start);
}

std::vector<std::string> names_in(const Path& folder) {
  std::vector<std::string> names;
  if (!is_folder(folder)) return names;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    names.push_back(entry.path().filename().string());
  }
  check(error, "list", folder);
  std::ranges::sort(names);
  return names;
}

bool is_plain_name(std::string_view name) {
  constexpr std::string_view separators("/\\:\0", 4);
  return !name.empty() && name != "." && name != ".." &&
         name.find_first_of(separators) == std::string_view::npos;
}

bool is_plain_path(const Path& path) {
  return !path.empty() &&
         std::ranges::all_of(path, [](const Path& it) { return is_plain_name(it.string()); });
}

void make_folders(const Path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  check(error, "create the folder", path);
}

void move_file(const Path& from, const Path& to) {
  std::error_code error;
  std::filesystem::rename(from, to, error);
  check(error, "replace", to);
}

void remove_file(const Path& path) {
  std::error_code error;
  std::filesystem::remove(path, error);
  check(error, "remove", path);
}

void remove_tree(const Path& path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  check(error, "remove", path);
}

void flush_folder(const Path& path) { File(path, File::Mode::read).flush(); }

std::string read_file(const Path& path) { return File(path, File::Mode::read).read_to_end(); }

void write_file_with(const Path& path, const std::function<void(const File&)>& write) {
  std::error_code ignored;
  // Renaming over a pipe or a device would destroy it.
  if (std::filesystem::is_other(path, ignored)) {
    write(File(path, File::Mode::append));
    return;
  }

  // With a fixed name, the next write reclaims whatever a killed process left behind.
  const Path partial = path.string() + ".ingot-partial";
  const File file(partial, File::Mode::append);
  if (!file.try_lock()) fail("another process is writing {}", path.string());
  try {
    file.truncate();
    write(file);
    file.flush();
    move_file(partial, path);
  } catch (...) {
    std::filesystem::remove(partial, ignored);
    throw;
  }
}

void write_file(const Path& path, const std::vector<Bytes>& parts) {
  write_file_with(path, [&](const File& file) {
    for (const Bytes part : parts) file.write(part);
  });
}

void write_file(const Path& path, std::string_view text) {
  write_file(path, std::vector{bytes_of(text)});
}

}  // namespace ingot
