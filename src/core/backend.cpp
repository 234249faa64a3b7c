#include "core/backend.h"

namespace ingot {
namespace {

class PlainShelf final : public Shelf {
 public:
  PlainShelf(Backend& backend, size_t size_bytes) : backend_(backend), bytes_(size_bytes) {}

  void start_saving(const Binding& source) override {
    backend_.read(source.buffer(), source.offset_bytes, bytes_);
  }
  void start_restoring(const Binding& destination) override {
    backend_.write(destination.buffer(), destination.offset_bytes, bytes_);
  }
  void finish() override {}
  std::span<std::byte> bytes() override { return bytes_; }

 private:
  Backend& backend_;
  std::vector<std::byte> bytes_;
};

}  // namespace

std::unique_ptr<Shelf> Backend::make_shelf(size_t size_bytes) {
  return std::make_unique<PlainShelf>(*this, size_bytes);
}

Reading Backend::start_reading(Buffer& buffer, size_t offset_bytes, size_t size_bytes) {
  std::vector<std::byte> bytes(size_bytes);
  read(buffer, offset_bytes, bytes);
  return [bytes = std::move(bytes)]() mutable { return std::move(bytes); };
}

}  // namespace ingot
