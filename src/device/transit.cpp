#include "device/transit.h"

#include <vector>

namespace ingot {
namespace {

class PlainTransit final : public Transit {
 public:
  PlainTransit(Backend& backend, size_t size_bytes) : backend_(backend), bytes_(size_bytes) {}

  std::span<std::byte> bytes() override { return bytes_; }

  void start_upload(const Binding& destination) override {
    backend_.write(destination.buffer(), destination.offset_bytes,
                   bytes().first(destination.size_bytes));
  }

  void start_download(const Binding& source) override {
    backend_.read(source.buffer(), source.offset_bytes, bytes().first(source.size_bytes));
  }

  void wait() override {}

 private:
  Backend& backend_;
  std::vector<std::byte> bytes_;
};

}  // namespace

std::unique_ptr<Transit> Transit::make(Backend& backend, size_t size_bytes) {
  if (auto* pinning = dynamic_cast<Pinning*>(&backend)) return pinning->pin(size_bytes);
  return std::make_unique<PlainTransit>(backend, size_bytes);
}

}  // namespace ingot
