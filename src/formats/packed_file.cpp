#include "formats/packed_file.h"

#include <zlib.h>

#include "core/error.h"
#include "core/shared_library.h"
#include "formats/ascii.h"
#include "formats/impostor.h"
#include "formats/parquet_plugin.h"

namespace ingot {
namespace {

constexpr unsigned piece_bytes = 1 << 20;

struct Zlib {
  SharedLibrary library{os::Library::zlib};
  using Open = gzFile(const Path::value_type* path, const char* mode);
  Open* open = library.find<Open>(sizeof(Path::value_type) == 1 ? "gzopen" : "gzopen_w");
  INGOT_IMPORT(library, gzread);
  INGOT_IMPORT(library, gzerror);
  INGOT_IMPORT(library, gzclose);
};

bool names_gzip(const Path& path) { return lower_case(path.extension().string()) == ".gz"; }

void gunzip(const Path& path, const UsePiece& use) {
  const File readable(path, File::Mode::read);
  const Zlib zlib;
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(zlib.open(path.c_str(), "rb"),
                                                        zlib.gzclose);
  if (!file) fail("cannot open {}", path.string());
  std::string piece(piece_bytes, '\0');
  for (int size = 1; size > 0;) {
    size = zlib.gzread(file.get(), piece.data(), piece_bytes);
    int status = Z_OK;
    // zlib's message starts with the file's name.
    const char* message = zlib.gzerror(file.get(), &status);
    if (status != Z_OK) fail("cannot unpack {}", message);
    if (!use({piece.data(), static_cast<size_t>(size)})) return;
  }
}

const SharedLibrary& parquet_plugin(const Path& path) {
  try {
    // Arrow's threads outlive a read, so it is never unloaded.
    static const auto* plugin = new SharedLibrary(os::Library::parquet_plugin);
    return *plugin;
  } catch (const Error& error) {
    fail("reading {} needs a build with Apache Arrow's libparquet: {}", path.string(),
         error.what());
  }
}

void read_parquet(const Path& path, Bytes bytes, const UsePiece& use) {
  reject_impostor(text_of(bytes), path.string());
  auto* const read = parquet_plugin(path).find<decltype(ingot_read_parquet)>("ingot_read_parquet");
  try {
    read(bytes, use);
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    fail("cannot read {}: {:.400}", path.string(), error.what());
  }
}

}  // namespace

std::string inner_extension(const Path& path) {
  return lower_case((names_gzip(path) ? path.stem() : path).extension().string());
}

bool names_packed_file(const Path& path) {
  return names_gzip(path) || inner_extension(path) == ".parquet";
}

void for_each_unpacked_piece(const Path& path, const UsePiece& use) {
  const auto limited = [&](const UsePiece& next) {
    return [&path, next, total_bytes = uint64_t{0}](std::string_view piece) mutable {
      total_bytes += piece.size();
      if (total_bytes > max_unpacked_bytes)
        fail("{} unpacks to over {} GiB", path.string(), max_unpacked_bytes >> 30);
      return next(piece);
    };
  };
  if (inner_extension(path) != ".parquet") return gunzip(path, limited(use));
  if (!names_gzip(path)) return read_parquet(path, MappedFile(path).bytes(), limited(use));
  std::string whole;
  gunzip(path, limited([&](std::string_view piece) { return whole += piece, true; }));
  read_parquet(path, bytes_of(whole), limited(use));
}

std::string read_unpacked(const Path& path, size_t wanted_bytes) {
  if (!names_packed_file(path)) {
    if (wanted_bytes == SIZE_MAX) return read_file(path);
    return std::string(text_of(MappedFile(path).bytes()).substr(0, wanted_bytes));
  }
  std::string text;
  for_each_unpacked_piece(
      path, [&](std::string_view piece) { return (text += piece).size() < wanted_bytes; });
  return text;
}

}  // namespace ingot
