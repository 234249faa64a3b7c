#include "core/pool.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "core/error.h"

namespace ingot {
namespace {

// All ones is a NaN in every floating-point type, and -1 as an id.
constexpr std::byte poison{0xFF};
constexpr size_t guard_bytes = 256;

// Idle memory that is always tolerated. More saves allocations when shapes vary; less leaves more
// of the device to others.
constexpr size_t idle_allowance_bytes = size_t{64} << 20;

// Smaller blocks keep out of the arena, where they would stand between gaps that could join.
constexpr size_t least_placed_bytes = size_t{1} << 20;

}  // namespace

Buffer& Binding::buffer() const {
  if (!block->buffer) fail("a tensor from a capture that failed has no memory");
  return *block->buffer;
}

std::optional<size_t> Allowance::free_bytes(Backend& backend) const {
  const std::optional<size_t> own = backend.free_bytes();
  return most_bytes == SIZE_MAX ? own : std::min(most_bytes - held_bytes, own.value_or(SIZE_MAX));
}

Pool::Pool(std::shared_ptr<Backend> backend, std::shared_ptr<Allowance> allowance, Options options)
    : backend_(std::move(backend)), allowance_(std::move(allowance)), options_(options) {}

Pool::~Pool() {
  backend_->try_synchronize();
  for (const auto& block : blocks_) give_back(*block);
  give_back(whole_);
}

std::shared_ptr<Block> Pool::lend(size_t size_bytes) {
  const size_t rounded_bytes = options_.checked
                                   ? size_bytes + guard_bytes
                                   : (std::max<size_t>(size_bytes, 1) + binding_alignment - 1) /
                                         binding_alignment * binding_alignment;
  if (is_tight_ && rounded_bytes >= least_placed_bytes) {
    if (std::shared_ptr<Block> place = lend_place(rounded_bytes)) return place;
  }
  Block* block = options_.checked ? nullptr : take_idle(rounded_bytes);
  if (block == nullptr) block = add_block(rounded_bytes);

  std::shared_ptr<Block> lease(block,
                               [pool = shared_from_this()](Block* lent) { pool->take_back(lent); });
  block->lease = lease;
  return lease;
}

void Pool::pack_tightly() {
  const DeviceInfo& info = backend_->info();
  is_tight_ = !options_.checked && (info.is_host || info.cuda_capability > 0);
}

std::shared_ptr<Block> Pool::lend_place(size_t size_bytes) {
  const std::scoped_lock lock(idle_mutex_);
  if (whole_.buffer && !arena_.has_gap(size_bytes)) return nullptr;
  auto& [start, block] = places_.emplace_back(
      Placed{arena_.take(size_bytes), {.pool = this, .size_bytes = size_bytes}});
  std::shared_ptr<Block> lease(&block, [pool = shared_from_this(), start](Block* lent) {
    const std::scoped_lock own_lock(pool->idle_mutex_);
    lent->lease.reset();
    pool->arena_.give_back(start, lent->size_bytes);
  });
  block.lease = lease;
  return lease;
}

bool Pool::try_allocate_places() {
  if (places_.empty()) return true;
  whole_.size_bytes = arena_.size_bytes();
  if (!whole_.buffer && !try_allocate(whole_)) return false;
  auto* const first = static_cast<std::byte*>(whole_.buffer->address());
  for (auto& [start, block] : places_) {
    if (!block.buffer) block.buffer = backend_->borrow(first + start);
  }
  return true;
}

Block* Pool::take_idle(size_t size_bytes) {
  const std::scoped_lock lock(idle_mutex_);
  peak_lent_bytes_ = std::max(peak_lent_bytes_, size_bytes_ - idle_bytes_ + size_bytes);
  // A looser fit wastes more of a block, and lets a backward pass reuse the block of the logits.
  const size_t spare_bytes = options_.planning ? size_bytes + size_bytes / 10 : size_bytes / 2;
  const auto smallest = idle_.lower_bound(size_bytes);
  if (smallest == idle_.end() || smallest->first > size_bytes + spare_bytes) return nullptr;
  // Of equal blocks, the one that came back last is the likeliest to be in the cache.
  const auto latest = std::prev(idle_.upper_bound(smallest->first));
  Block* block = latest->second;
  idle_.erase(latest);
  idle_bytes_ -= block->size_bytes;
  return block;
}

Block* Pool::add_block(size_t size_bytes) {
  auto block = std::make_unique<Block>(Block{.pool = this, .size_bytes = size_bytes});
  if (!options_.planning) {
    if (!options_.checked && size_bytes_ > 2 * peak_lent_bytes_ + idle_allowance_bytes) trim();
    if (!try_allocate(*block)) {
      trim();
      if (!try_allocate(*block)) {
        throw OutOfMemory(backend_->info().name, allowance_->free_bytes(*backend_), size_bytes);
      }
    }
  }
  size_bytes_ += size_bytes;
  return blocks_.emplace_back(std::move(block)).get();
}

void Pool::take_back(Block* block) {
  const std::scoped_lock lock(idle_mutex_);
  block->lease.reset();
  idle_.emplace(block->size_bytes, block);
  idle_bytes_ += block->size_bytes;
}

bool Pool::try_allocate(Block& block) {
  if (block.size_bytes > allowance_->most_bytes - allowance_->held_bytes) return false;
  block.buffer = backend_->allocate(block.size_bytes);
  if (block.buffer) allowance_->held_bytes += block.size_bytes;
  if (block.buffer && options_.checked) {
    backend_->write(*block.buffer, 0, std::vector(block.size_bytes, poison));
  }
  return block.buffer != nullptr;
}

void Pool::give_back(const Block& block) {
  if (block.buffer) allowance_->held_bytes -= block.size_bytes;
}

void Pool::commit() {
  const std::optional<size_t> free_bytes = allowance_->free_bytes(*backend_);
  std::vector<Block*> planned;
  size_t planned_bytes = whole_.buffer ? 0 : arena_.size_bytes();
  for (const auto& block : blocks_) {
    if (!block->buffer) planned_bytes += planned.emplace_back(block.get())->size_bytes;
  }
  if (planned_bytes > free_bytes.value_or(planned_bytes) || !try_allocate_places() ||
      !std::ranges::all_of(planned, [&](Block* block) { return try_allocate(*block); })) {
    throw OutOfMemory(backend_->info().name, free_bytes, planned_bytes);
  }
}

void Pool::trim() {
  backend_->synchronize();
  const std::scoped_lock lock(idle_mutex_);
  std::unordered_set<const Block*> idle;
  for (const auto& [size_bytes, block] : idle_) {
    idle.insert(block);
    give_back(*block);
  }
  std::erase_if(blocks_, [&](const auto& block) { return idle.contains(block.get()); });
  size_bytes_ -= idle_bytes_;
  idle_bytes_ = 0;
  idle_.clear();
}

void Pool::check_guards() {
  for (const auto& block : blocks_) {
    const size_t tensor_bytes = block->size_bytes - guard_bytes;
    std::array<std::byte, guard_bytes> guard{};
    backend_->read(*block->buffer, tensor_bytes, guard);
    if (std::ranges::count(guard, poison) != guard_bytes) {
      fail("{}: a kernel wrote past the end of a tensor of {}", backend_->info().name,
           format_bytes(tensor_bytes));
    }
  }
}

}  // namespace ingot
