#include "generate/disk/shelves.h"

#include <algorithm>
#include <utility>

#include "core/runtime.h"
#include "core/view.h"
#include "ingot/ops.h"
#include "model/decoder.h"
#include "ops/cache/move_units.h"

namespace ingot {
namespace {

// Unless one layer needs more. Longer copies are faster, and take more memory on their way.
constexpr size_t most_entry_bytes = size_t{32} << 20;

int64_t most_words(const Device& device, std::span<const StateShelf> shelves) {
  size_t most = sizeof(int32_t);
  for (const StateShelf& shelf : shelves) {
    if (shelf.device == device) most = std::max(most, shelf.size_bytes(shelf.most_units()));
  }
  return static_cast<int64_t>(most / sizeof(int32_t));
}

}  // namespace

size_t StateShelf::size_bytes(size_t unit_count) const {
  size_t total = 0;
  for (const Site& site : sites) total += unit_count * size_of(DType::i32, site.unit_words);
  return total;
}

std::vector<StateShelf> shelves_of(const Runner& runner) {
  std::vector<StateShelf> shelves;
  for (size_t number = 0; number < runner.states().size(); ++number) {
    const Tensor& slots = runner.states()[number].slots;
    if (!slots.defined()) continue;
    const auto* tokens = std::get_if<TokenState>(&runner.model().decoder().states()[number]);
    const StateShelf own{
        tokens != nullptr ? std::optional(runner.layout().pool_of(tokens->window)) : std::nullopt,
        slots.device(),
        {{number, slots, slots.size(1) * (tokens != nullptr ? page_length : 1)}}};
    const auto fitting = std::ranges::find_if(shelves, [&](const StateShelf& it) {
      return it.pool == own.pool && it.device == own.device &&
             it.size_bytes(it.most_units()) + own.size_bytes(it.most_units()) <= most_entry_bytes;
    });
    fitting != shelves.end() ? fitting->sites.push_back(own.sites.front()) : shelves.push_back(own);
  }
  std::ranges::stable_partition(shelves, [](const StateShelf& it) { return it.pool != size_t{0}; });
  return shelves;
}

Ferry::Ferry(const Device& device, std::span<const StateShelf> shelves)
    : numbers_(zeros(device, {entry_pages}, DType::i32)),
      packed_(Tensor::empty(device, {most_words(device, shelves)}, DType::i32)),
      transit_(Transit::make(device.runtime().backend(), size_of(DType::i32, packed_.size(0)))) {
  // This moves nothing, and spares the first request the compiling of the kernel.
  const auto own = std::ranges::find(shelves, device, &StateShelf::device);
  if (own != shelves.end()) move(*own, written(std::array{0}), unpack_units);
}

std::span<std::byte> Ferry::bytes(size_t size_bytes) const {
  transit_->wait();
  return transit_->bytes().first(size_bytes);
}

Binding Ferry::first_bytes(size_t size_bytes) const {
  Binding binding = packed_.view().binding();
  binding.size_bytes = size_bytes;
  return binding;
}

Tensor Ferry::written(std::span<const int32_t> numbers) const {
  Tensor used = slice(numbers_, 0, 0, std::ssize(numbers));
  used.write_ids(numbers);
  return used;
}

void Ferry::move(const StateShelf& shelf, const Tensor& numbers, Move how) const {
  for (int64_t end = 0; const StateShelf::Site& site : shelf.sites) {
    const int64_t first = std::exchange(end, end + numbers.size(0) * site.unit_words);
    how(site.slots, numbers, slice(packed_, 0, first, end));
  }
}

void Ferry::load(const StateShelf& shelf, std::span<const int32_t> numbers) const {
  // This short copy could make the host wait, if it came behind the long one.
  const Tensor on_device = written(numbers);
  transit_->start_upload(first_bytes(shelf.size_bytes(numbers.size())));
  move(shelf, on_device, unpack_units);
}

void Ferry::fetch(const StateShelf& shelf, std::span<const int32_t> numbers) const {
  move(shelf, written(numbers), pack_units);
  transit_->start_download(first_bytes(shelf.size_bytes(numbers.size())));
}

}  // namespace ingot
