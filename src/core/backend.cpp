#include "core/backend.h"

namespace ingot {

std::unique_ptr<Reading> Backend::start_reading(Buffer& buffer, size_t offset_bytes,
                                                size_t size_bytes) {
  struct Done final : Reading {
    std::vector<std::byte> finish() override { return std::move(bytes); }

    std::vector<std::byte> bytes;
  };
  auto reading = std::make_unique<Done>();
  reading->bytes.resize(size_bytes);
  read(buffer, offset_bytes, reading->bytes);
  return reading;
}

}  // namespace ingot
