#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

// Files and mapped memory. A failure throws std::system_error, and formats/file.h adds the name.

namespace ingot::os {

enum class FileMode { read, replace, append };

/// Programs that this one starts do not inherit it.
enum class FileHandle : intptr_t {};

FileHandle open_file(const std::filesystem::path& path, FileMode mode);
void close(FileHandle file);

size_t size_bytes(FileHandle file);

/// These three may take fewer bytes than they are given. Reading gives 0 at the end.
size_t read_some(FileHandle file, std::span<std::byte> bytes);
size_t read_some_at(FileHandle file, size_t offset_bytes, std::span<std::byte> bytes);
size_t write_some(FileHandle file, std::span<const std::byte> bytes);

void truncate(FileHandle file);
void flush(FileHandle file);

/// A lock lasts until the file is closed, and hinders only other locks.
void lock(FileHandle file);
/// False if another process holds it, or `path` no longer names the file.
bool try_lock(FileHandle file, const std::filesystem::path& path);

/// For reading. It outlives the handle.
std::shared_ptr<void> map_file(FileHandle file, size_t size_bytes);
/// Zeros that take no memory until they are written.
std::shared_ptr<void> map_zeros(size_t size_bytes);
/// Of a mapped file.
void forget_pages(void* start, size_t size_bytes);

}  // namespace ingot::os
