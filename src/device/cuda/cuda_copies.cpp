#include "device/cuda/cuda_copies.h"

#include <bit>
#include <cstring>

#include "device/cuda/cuda_backend.h"

namespace ingot::cuda {
namespace {

// A long write goes through pinned memory, which several threads fill: one alone, with its page
// faults, reaches a fraction of the bus's speed.
constexpr size_t least_staged_bytes = size_t{2} << 20;
constexpr size_t staging_bytes = size_t{16} << 20;
constexpr size_t copied_piece_bytes = size_t{256} << 10;
constexpr unsigned most_copiers = 12;

CUdeviceptr address_of(const Binding& binding) {
  return std::bit_cast<CUdeviceptr>(device_address(binding));
}

void upload(const Context& context, const Landing& landing, CUdeviceptr address,
            size_t size_bytes) {
  CUstream stream = context.use_stream();
  context.driver.check(
      context.driver.cuMemcpyHtoDAsync(address, landing.memory.get(), size_bytes, stream),
      "copy to the device");
  context.mark(landing.arrival.get(), stream);
}

void download(const Context& context, const Landing& landing, CUdeviceptr address,
              size_t size_bytes, CUstream stream) {
  context.driver.check(
      context.driver.cuMemcpyDtoHAsync(landing.memory.get(), address, size_bytes, stream),
      "copy from the device");
  context.mark(landing.arrival.get(), stream);
}

/// Downloads have a stream of their own.
class PinnedTransit final : public Transit {
 public:
  PinnedTransit(const Context& context, size_t size_bytes)
      : context_(context), landing_(context, size_bytes), stream_(context.make_stream()) {}
  ~PinnedTransit() override { context_.driver.cuEventSynchronize(landing_.arrival.get()); }

  std::span<std::byte> bytes() override { return landing_.bytes; }

  void start_upload(const Binding& destination) override {
    upload(context_, landing_, address_of(destination), destination.size_bytes);
  }

  void start_download(const Binding& source) override {
    context_.mark(landing_.arrival.get(), context_.use_stream());
    context_.wait_for(landing_.arrival.get(), stream_.get());
    download(context_, landing_, address_of(source), source.size_bytes, stream_.get());
  }

  void wait() override {
    context_.make_current();
    context_.synchronize(landing_.arrival.get());
  }

 private:
  const Context& context_;
  Landing landing_;
  Owned<CUstream> stream_;
};

class PinnedShelf final : public Shelf {
 public:
  PinnedShelf(Context& context, size_t size_bytes)
      : context_(context), landing_(context, size_bytes) {}
  ~PinnedShelf() override { context_.try_synchronize(); }

  std::span<std::byte> bytes() override { return landing_.bytes; }

  void start_saving(const Binding& source) override {
    context_.start_copy(landing_.arrival.get(), [&](CUstream stream) {
      return context_.driver.cuMemcpyDtoHAsync(landing_.memory.get(), address_of(source),
                                               source.size_bytes, stream);
    });
  }

  void start_restoring(const Binding& destination) override {
    context_.start_copy(landing_.arrival.get(), [&](CUstream stream) {
      return context_.driver.cuMemcpyHtoDAsync(address_of(destination), landing_.memory.get(),
                                               destination.size_bytes, stream);
    });
  }

  void finish() override { context_.finish_copy(landing_.arrival.get()); }

 private:
  Context& context_;
  Landing landing_;
};

}  // namespace

Landing::Landing(const Context& context, size_t size_bytes) {
  context.make_current();
  void* address = nullptr;
  context.driver.check(context.driver.cuMemAllocHost(&address, size_bytes), "pin host memory");
  memory = context.own(address, context.driver.cuMemFreeHost);
  bytes = {static_cast<std::byte*>(address), size_bytes};
  arrival = context.make_event(CU_EVENT_DISABLE_TIMING);
}

// The driver has staged pageable memory by the time an asynchronous copy from it returns.
void Copies::write(CUdeviceptr address, std::span<const std::byte> bytes) {
  for (size_t count = 0; bytes.size() >= least_staged_bytes; address += count) {
    count = std::min(bytes.size(), staging_bytes);
    write_staged(address, bytes.first(count));
    bytes = bytes.subspan(count);
  }
  if (bytes.empty()) return;
  const Driver& driver = context_.driver;
  driver.check(driver.cuMemcpyHtoDAsync(address, bytes.data(), bytes.size(), context_.use_stream()),
               "copy to the device");
}

void Copies::write_staged(CUdeviceptr address, std::span<const std::byte> bytes) {
  context_.make_current();
  if (!copiers_)
    copiers_.emplace(std::clamp(std::thread::hardware_concurrency(), 1U, most_copiers));
  std::swap(stagings_[0], stagings_[1]);
  if (!stagings_[0]) stagings_[0] = std::make_unique<Landing>(context_, staging_bytes);
  const Landing& staging = *stagings_[0];
  context_.synchronize(staging.arrival.get());
  copiers_->for_each((bytes.size() - 1) / copied_piece_bytes + 1, 1, [&](size_t piece, Scratch&) {
    const size_t first = piece * copied_piece_bytes;
    std::memcpy(&staging.bytes[first], &bytes[first],
                std::min(bytes.size() - first, copied_piece_bytes));
  });
  upload(context_, staging, address, bytes.size());
}

Reading Copies::start_reading(CUdeviceptr address, size_t size_bytes) {
  const auto landing = landings_.lend(
      size_bytes, [&](size_t size) { return std::make_unique<Landing>(context_, size); });
  download(context_, *landing, address, size_bytes, context_.use_stream());
  return [this, landing, size_bytes] {
    context_.synchronize(landing->arrival.get());
    return std::vector(landing->bytes.data(), landing->bytes.data() + size_bytes);
  };
}

std::unique_ptr<Transit> make_pinned_transit(const Context& context, size_t size_bytes) {
  return std::make_unique<PinnedTransit>(context, size_bytes);
}

std::unique_ptr<Shelf> make_pinned_shelf(Context& context, size_t size_bytes) {
  return std::make_unique<PinnedShelf>(context, size_bytes);
}

}  // namespace ingot::cuda
