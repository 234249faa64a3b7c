#include "core/backend.h"

namespace ingot {

Reading Backend::start_reading(Buffer& buffer, size_t offset_bytes, size_t size_bytes) {
  std::vector<std::byte> bytes(size_bytes);
  read(buffer, offset_bytes, bytes);
  return [bytes = std::move(bytes)]() mutable { return std::move(bytes); };
}

}  // namespace ingot
