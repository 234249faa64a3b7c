#include "formats/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "core/error.h"

namespace ingot {
namespace {

void check(const std::error_code& error, std::string_view action, const Path& path) {
  if (error) fail("cannot {} {}: {}", action, path.string(), error.message());
}

/// Makes a system call, again if a signal interrupts it, and throws if it fails.
template <typename Call>
auto checked(std::string_view action, const Path& path, const Call& call) {
  while (true) {
    const auto result = call();
    if (result >= 0) return result;
    if (errno != EINTR) check({errno, std::generic_category()}, action, path);
  }
}

int open_descriptor(const Path& path, File::Mode mode) {
  const bool reading = mode == File::Mode::read;
  const int writing = O_WRONLY | O_CREAT | (mode == File::Mode::append ? O_APPEND : O_TRUNC);
  return checked(reading ? "read" : "write", path, [&] {
    return ::open(path.c_str(), O_CLOEXEC | (reading ? O_RDONLY : writing), 0666);
  });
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
    : path_(std::move(path)), descriptor_(open_descriptor(path_, mode)) {}

File::~File() { ::close(descriptor_); }

size_t File::size_bytes() const {
  struct stat status = {};
  checked("examine", path_, [&] { return ::fstat(descriptor_, &status); });
  return static_cast<size_t>(status.st_size);
}

std::string File::read_to_end() const {
  std::string text;
  std::array<char, 65536> block;
  const auto read_block = [&] { return ::read(descriptor_, block.data(), block.size()); };
  while (const auto count = checked("read", path_, read_block)) text.append(block.data(), count);
  return text;
}

void File::read_at(size_t offset_bytes, std::span<std::byte> bytes) const {
  const auto read_some = [&] {
    return ::pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset_bytes));
  };
  while (!bytes.empty()) {
    const auto count = static_cast<size_t>(checked("read", path_, read_some));
    if (count == 0) fail("{} ends too soon", path_.string());
    offset_bytes += count;
    bytes = bytes.subspan(count);
  }
}

void File::write(Bytes bytes) const {
  const auto write_some = [&] { return ::write(descriptor_, bytes.data(), bytes.size()); };
  while (!bytes.empty()) bytes = bytes.subspan(checked("write", path_, write_some));
}

void File::truncate() const {
  checked("write", path_, [&] { return ::ftruncate(descriptor_, 0); });
}

void File::flush() const {
  // Some file systems cannot do this for a folder.
  checked("write", path_, [&] { return ::fsync(descriptor_) == 0 || errno == EINVAL ? 0 : -1; });
}

void File::lock() const {
  checked("lock", path_, [&] { return ::flock(descriptor_, LOCK_EX); });
}

bool File::try_lock() const {
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) != 0) return errno != EWOULDBLOCK;
  struct stat opened = {};
  struct stat named = {};
  return ::fstat(descriptor_, &opened) == 0 && ::stat(path_.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

MappedFile::MappedFile(const Path& path) : path_(path) {
  const File file(path, File::Mode::read);
  size_bytes_ = file.size_bytes();
  map(PROT_READ, MAP_PRIVATE, file.descriptor_);
}

MappedFile::MappedFile(Path name, size_t size_bytes, Fetcher fetcher)
    : path_(std::move(name)), size_bytes_(size_bytes), fetcher_(std::move(fetcher)) {
  map(PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
}

void MappedFile::map(int protection, int flags, int descriptor) {
  if (size_bytes_ == 0) return;
  void* address = ::mmap(nullptr, size_bytes_, protection, flags, descriptor, 0);
  if (address == MAP_FAILED) check({errno, std::generic_category()}, "map", path_);
  address_.reset(address, [size = size_bytes_](void* start) { ::munmap(start, size); });
}

void MappedFile::fetch(Bytes part) const {
  if (!is_remote() || part.empty()) return;
  const auto offset = static_cast<size_t>(part.data() - bytes().data());
  fetcher_(offset, {static_cast<std::byte*>(address_.get()) + offset, part.size()});
}

void MappedFile::release() const {
  if (!is_remote()) ::madvise(address_.get(), size_bytes_, MADV_DONTNEED);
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
