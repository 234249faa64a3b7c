#include "os/library.h"

#include <dlfcn.h>

#include <map>

namespace ingot::os {

// The loader reads $ORIGIN as the folder of Ingot's library. The names for macOS are untested.
std::vector<std::string> file_names(Library library) {
  using enum Library;
  const std::map<Library, std::vector<std::string>> names{
      {crypto, {"libcrypto.so.3", "libcrypto.so.1.1", "libcrypto.3.dylib"}},
      {cuda, {"libcuda.so.1"}},
      {curl, {"libcurl.so.4", "libcurl.4.dylib"}},
      {exif, {"libexif.so.12", "libexif.12.dylib"}},
      {mpi_plugin, {"$ORIGIN/libingot_mpi.so", "libingot_mpi.so"}},
      {nccl, {"libnccl.so.2"}},
      {parquet_plugin, {"$ORIGIN/libingot_parquet.so", "libingot_parquet.so"}},
      {png, {"libpng16.so.16", "libpng16.16.dylib"}},
      {sndfile, {"libsndfile.so.1", "libsndfile.1.dylib"}},
      {soxr, {"libsoxr.so.0", "libsoxr.0.dylib"}},
      {turbojpeg, {"libturbojpeg.so.0", "libturbojpeg.0.dylib"}},
      {vulkan, {"libvulkan.so.1", "libvulkan.1.dylib", "libMoltenVK.dylib"}},
      {webp, {"libwebp.so.7", "libwebp.7.dylib"}},
      {wgpu, {"libwgpu_native.so", "libwgpu_native.dylib"}},
      {zlib, {"libz.so.1", "libz.1.dylib"}},
  };
  return names.at(library);
}

void* open_library(const std::string& file_name, std::string& reason) {
  void* library = ::dlopen(file_name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) reason = ::dlerror();
  return library;
}

void* find_symbol(void* library, const char* name) { return ::dlsym(library, name); }

}  // namespace ingot::os
