#pragma once

#include <string>
#include <vector>

// Libraries that are opened at run time.

namespace ingot::os {

enum class Library {
  crypto,
  cuda,
  curl,
  exif,
  mpi_plugin,
  nccl,
  parquet_plugin,
  png,
  sndfile,
  soxr,
  turbojpeg,
  vulkan,
  webp,
  wgpu,
  zlib
};

/// What this system may call it, the likeliest first.
std::vector<std::string> file_names(Library library);

/// Its code stays mapped for good, as drivers start threads and register exit handlers.
/// Null on failure, with the name and the loader's reason in `reason`.
void* open_library(const std::string& file_name, std::string& reason);

/// Null if the library lacks it.
void* find_symbol(void* library, const char* name);

}  // namespace ingot::os
