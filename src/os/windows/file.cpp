#include "os/file.h"

#include <algorithm>
#include <bit>
#include <format>

#include "os/windows/system.h"

namespace ingot::os {
namespace {

// Writing at this offset appends.
constexpr uint64_t end_of_file = UINT64_MAX;
// A lock bars reading and writing too, so it is taken on a byte that no file reaches.
constexpr uint64_t locked_byte = uint64_t{1} << 62;

struct OpenFile {
  OwnedHandle file;
  OwnedHandle folder_lock{nullptr, CloseHandle};
};

OpenFile* opened(FileHandle file) { return std::bit_cast<OpenFile*>(file); }
HANDLE native(FileHandle file) { return opened(file)->file.get(); }

DWORD at_once(size_t size_bytes) {
  return static_cast<DWORD>(std::min<size_t>(size_bytes, 1 << 30));
}

OVERLAPPED at(uint64_t offset_bytes) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset_bytes);
  place.OffsetHigh = static_cast<DWORD>(offset_bytes >> 32);
  return place;
}

/// Others may read, write, rename and remove it meanwhile, as elsewhere. A folder opens too.
HANDLE open_shared(const std::filesystem::path& path, DWORD access, DWORD creation) {
  return CreateFileW(path.c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                     nullptr, creation, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
}

size_t read_from(FileHandle file, OVERLAPPED* place, std::span<std::byte> bytes) {
  DWORD count = 0;
  check(ReadFile(native(file), bytes.data(), at_once(bytes.size()), &count, place) ||
        GetLastError() == ERROR_HANDLE_EOF || GetLastError() == ERROR_BROKEN_PIPE);
  return count;
}

std::wstring identity_of(HANDLE file) {
  BY_HANDLE_FILE_INFORMATION facts{};
  GetFileInformationByHandle(file, &facts);
  return std::format(L"ingot {} {} {}", facts.dwVolumeSerialNumber, facts.nFileIndexHigh,
                     facts.nFileIndexLow);
}

/// A folder has no bytes to lock, so an event that bears its name stands for the lock.
bool try_lock_folder(OpenFile& folder) {
  const std::wstring name = identity_of(folder.file.get());
  SetLastError(ERROR_SUCCESS);
  OwnedHandle event = own(CreateEventW(nullptr, FALSE, FALSE, name.c_str()));
  if (GetLastError() == ERROR_ALREADY_EXISTS) return false;
  folder.folder_lock = std::move(event);
  return true;
}

}  // namespace

FileHandle open_file(const std::filesystem::path& path, FileMode mode) {
  HANDLE file = mode == FileMode::read
                    ? open_shared(path, GENERIC_READ, OPEN_EXISTING)
                    : open_shared(path, GENERIC_WRITE,
                                  mode == FileMode::append ? OPEN_ALWAYS : CREATE_ALWAYS);
  return std::bit_cast<FileHandle>(new OpenFile{own(file)});
}

void close(FileHandle file) { delete opened(file); }

size_t size_bytes(FileHandle file) {
  LARGE_INTEGER size{};
  check(GetFileType(native(file)) != FILE_TYPE_DISK || GetFileSizeEx(native(file), &size));
  return static_cast<size_t>(size.QuadPart);
}

size_t read_some(FileHandle file, std::span<std::byte> bytes) {
  return read_from(file, nullptr, bytes);
}

size_t read_some_at(FileHandle file, size_t offset_bytes, std::span<std::byte> bytes) {
  OVERLAPPED place = at(offset_bytes);
  return read_from(file, &place, bytes);
}

size_t write_some(FileHandle file, std::span<const std::byte> bytes) {
  OVERLAPPED place = at(end_of_file);
  DWORD count = 0;
  check(WriteFile(native(file), bytes.data(), at_once(bytes.size()), &count, &place));
  return count;
}

void truncate(FileHandle file) {
  check(SetFilePointerEx(native(file), {}, nullptr, FILE_BEGIN) && SetEndOfFile(native(file)));
}

void flush(FileHandle file) {
  // A folder is open only for reading, and the file system's journal keeps its names.
  check(FlushFileBuffers(native(file)) || GetLastError() == ERROR_ACCESS_DENIED);
}

void lock(FileHandle file) {
  OVERLAPPED place = at(locked_byte);
  check(LockFileEx(native(file), LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, &place));
}

bool try_lock(FileHandle file, const std::filesystem::path& path) {
  if (std::error_code ignored; is_directory(path, ignored)) return try_lock_folder(*opened(file));
  OVERLAPPED place = at(locked_byte);
  if (!LockFileEx(native(file), LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0,
                  &place)) {
    return GetLastError() != ERROR_LOCK_VIOLATION;
  }
  HANDLE named = open_shared(path, 0, OPEN_EXISTING);
  return named != INVALID_HANDLE_VALUE &&
         identity_of(own(named).get()) == identity_of(native(file));
}

std::shared_ptr<void> map_file(FileHandle file, size_t size_bytes) {
  const OwnedHandle mapping =
      own(CreateFileMappingW(native(file), nullptr, PAGE_READONLY, 0, 0, nullptr));
  void* address = MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, size_bytes);
  check(address != nullptr);
  return {address, UnmapViewOfFile};
}

std::shared_ptr<void> map_zeros(size_t size_bytes) {
  void* address = VirtualAlloc(nullptr, size_bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  check(address != nullptr);
  return {address, [](void* start) { VirtualFree(start, 0, MEM_RELEASE); }};
}

// Unlocking pages that are not locked takes them out of the working set.
void forget_pages(void* start, size_t size_bytes) { VirtualUnlock(start, size_bytes); }

}  // namespace ingot::os
