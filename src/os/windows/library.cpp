#include "os/library.h"

#include <map>

#include "os/windows/system.h"

namespace ingot::os {

std::vector<std::string> file_names(Library library) {
  using enum Library;
  const std::map<Library, std::vector<std::string>> names{
      {crypto, {"libcrypto-3-x64.dll"}},
      {cuda, {"nvcuda.dll"}},
      {curl, {"libcurl.dll", "libcurl-x64.dll", "libcurl-4.dll"}},
      {exif, {"libexif-12.dll"}},
      {mpi_plugin, {"libingot_mpi.dll"}},
      {nccl, {"nccl.dll"}},
      {parquet_plugin, {"libingot_parquet.dll"}},
      {png, {"libpng16.dll"}},
      {sndfile, {"sndfile.dll"}},
      {soxr, {"soxr.dll"}},
      {turbojpeg, {"turbojpeg.dll"}},
      {vulkan, {"vulkan-1.dll"}},
      {webp, {"libwebp.dll"}},
      {wgpu, {"wgpu_native.dll"}},
      {zlib, {"zlib.dll", "zlib1.dll"}},
  };
  return names.at(library);
}

// Not from the current folder, which may hold anybody's downloads.
void* open_library(const std::string& file_name, std::string& reason) {
  void* library =
      LoadLibraryExW(to_wide(file_name).c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  const auto error = static_cast<int>(GetLastError());
  if (library == nullptr) reason = file_name + ": " + std::system_category().message(error);
  return library;
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

}  // namespace ingot::os
