#include "formats/npy.h"

#include <fmt/format.h>

#include <utility>

#include "core/error.h"

namespace ingot {

void write_npy(const Path& path, const Shape& shape, std::span<const float> values) {
  if (std::cmp_not_equal(element_count(shape), values.size())) {
    fail("write_npy: {} values do not fill the shape {}", values.size(), to_string(shape));
  }
  std::string sizes;
  for (const int64_t size : shape) sizes += fmt::format("{},", size);
  std::string header =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({})}}", sizes);

  // The magic string, the version and the header's length; then the header, which ends in a newline
  // at a multiple of 64 bytes.
  std::string preamble("\x93NUMPY\1\0\0\0", 10);
  header.resize((preamble.size() + header.size()) / 64 * 64 + 64 - preamble.size(), ' ');
  header.back() = '\n';
  preamble[8] = static_cast<char>(header.size() % 256);
  preamble[9] = static_cast<char>(header.size() / 256);
  write_file(path, {bytes_of(preamble), bytes_of(header), std::as_bytes(values)});
}

}  // namespace ingot
