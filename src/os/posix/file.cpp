#include "os/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace ingot::os {
namespace {

int descriptor(FileHandle file) { return static_cast<int>(file); }

/// Makes a system call, again if a signal interrupts it, and throws if it fails.
template <typename Call>
auto checked(const Call& call) {
  while (true) {
    const auto result = call();
    if (result >= 0) return result;
    if (errno != EINTR) throw std::system_error(errno, std::generic_category());
  }
}

std::shared_ptr<void> map(size_t size_bytes, int protection, int flags, int descriptor) {
  void* address = ::mmap(nullptr, size_bytes, protection, MAP_PRIVATE | flags, descriptor, 0);
  if (address == MAP_FAILED) throw std::system_error(errno, std::generic_category());
  return {address, [size_bytes](void* start) { ::munmap(start, size_bytes); }};
}

}  // namespace

FileHandle open_file(const std::filesystem::path& path, FileMode mode) {
  const int writing = O_WRONLY | O_CREAT | (mode == FileMode::append ? O_APPEND : O_TRUNC);
  const int flags = O_CLOEXEC | (mode == FileMode::read ? O_RDONLY : writing);
  return FileHandle{checked([&] { return ::open(path.c_str(), flags, 0666); })};
}

void close(FileHandle file) { ::close(descriptor(file)); }

size_t size_bytes(FileHandle file) {
  struct stat status = {};
  checked([&] { return ::fstat(descriptor(file), &status); });
  return static_cast<size_t>(status.st_size);
}

size_t read_some(FileHandle file, std::span<std::byte> bytes) {
  return checked([&] { return ::read(descriptor(file), bytes.data(), bytes.size()); });
}

size_t read_some_at(FileHandle file, size_t offset_bytes, std::span<std::byte> bytes) {
  return checked([&] {
    return ::pread(descriptor(file), bytes.data(), bytes.size(), static_cast<off_t>(offset_bytes));
  });
}

size_t write_some(FileHandle file, std::span<const std::byte> bytes) {
  return checked([&] { return ::write(descriptor(file), bytes.data(), bytes.size()); });
}

void truncate(FileHandle file) {
  checked([&] { return ::ftruncate(descriptor(file), 0); });
}

void flush(FileHandle file) {
  // Some file systems cannot do this for a folder.
  checked([&] { return ::fsync(descriptor(file)) == 0 || errno == EINVAL ? 0 : -1; });
}

void lock(FileHandle file) {
  checked([&] { return ::flock(descriptor(file), LOCK_EX); });
}

bool try_lock(FileHandle file, const std::filesystem::path& path) {
  if (::flock(descriptor(file), LOCK_EX | LOCK_NB) != 0) return errno != EWOULDBLOCK;
  struct stat opened = {};
  struct stat named = {};
  return ::fstat(descriptor(file), &opened) == 0 && ::stat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

std::shared_ptr<void> map_file(FileHandle file, size_t size_bytes) {
  return map(size_bytes, PROT_READ, 0, descriptor(file));
}

std::shared_ptr<void> map_zeros(size_t size_bytes) {
  return map(size_bytes, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | MAP_NORESERVE, -1);
}

void forget_pages(void* start, size_t size_bytes) { ::madvise(start, size_bytes, MADV_DONTNEED); }

}  // namespace ingot::os
