#pragma once

// How attend_by_tile.cu brings keys and values from their pages into shared memory.

#include "ops/cache/tile_products.cuh"

struct Shared {
  Tile<tile_lines> queries;
  Tile<tile_keys> keys[2];
  Tile<tile_keys> values[2];
};

/// The keys that some rows of one sequence see, in tiles from the start of a page.
struct Keys {
  const i32* table;
  uint begin;
  uint end;

  __device__ uint first_of(uint tile) const {
    return begin / page_length * page_length + tile * tile_keys;
  }

  /// Each of the first lanes gets one of the tile's.
  __device__ uint pages_of(uint tile) const {
    const uint key = first_of(tile) + lane() * page_length;
    return lane() < tile_keys / page_length && key < end ? table[key / page_length] : 0;
  }
};

/// The work of `Threads` neighbours. Slots that no row sees may hold anything, and become zeros.
template <uint Threads>
class Fetcher {
 public:
  __device__ Fetcher(CacheShape shape, Input<i32> cache, uint key_head, Keys keys, Shared& shared)
      : shape_(shape),
        key_head_(shape, cache, key_head),
        value_head_(shape, cache, shape.key_head_count + key_head),
        keys_(keys),
        shared_(shared),
        next_pages_(keys.pages_of(0)) {}

  /// The next tile of keys, and the values of the one before it.
  __device__ void start() {
    const uint pages = next_pages_;
    next_pages_ = keys_.pages_of(tile_ + 1);
    if (keys_.first_of(tile_) < keys_.end) copy(shared_.keys[tile_ % 2], key_head_, tile_, pages);
    if (tile_ > 0) copy(shared_.values[(tile_ - 1) % 2], value_head_, tile_ - 1, last_pages_);
    last_pages_ = pages;
    ++tile_;
  }

  __device__ static void finish() {
    asm volatile("cp.async.wait_all;" ::: "memory");
    publish_shared();
  }

 private:
  static constexpr uint sweep_rows = Threads / head_packs;
  static constexpr uint sweep_count = tile_keys / sweep_rows;
  // Bytes pass through registers, so many at a time.
  static constexpr uint batch = sweep_count < 8 ? sweep_count : 8;

  __device__ void copy(Tile<tile_keys>& room, HeadInSlots head, uint tile, uint pages) const {
    const uint pack = threadIdx.x % head_packs;
    const uint own_row = threadIdx.x % Threads / head_packs;
    const uint own_key = keys_.first_of(tile) + own_row - keys_.begin;
    const uint key_count = 8 * pack < shape_.head_size ? keys_.end - keys_.begin : 0;
    const auto place_of = [&](uint step) {
      return room.at(step % 8 + own_row, pack) + step / 8 * 64;
    };
#pragma unroll
    for (uint first = 0; first < sweep_count; first += batch) {
      [[maybe_unused]] uint4 held[batch];
#pragma unroll
      for (uint i = 0; i < batch; ++i) {
        const uint step = (first + i) * sweep_rows;
        const uint page =
            __shfl_sync(whole_warp, pages, step / page_length + own_row / page_length);
        const uint slot = page * page_length + step % page_length + own_row % page_length;
        const bool exists = own_key + step < key_count;
        if (BITS == 16) start_copy<16>(place_of(step), head.address(slot, pack), exists);
        if (BITS == 8) held[i] = head.load(slot, pack, exists);
      }
#pragma unroll
      for (uint i = 0; BITS == 8 && i < batch; ++i)
        *place_of((first + i) * sweep_rows) = halves_of(shape_, held[i]);
    }
  }

  CacheShape shape_;
  HeadInSlots key_head_;
  HeadInSlots value_head_;
  Keys keys_;
  Shared& shared_;
  uint next_pages_;
  uint last_pages_ = 0;
  uint tile_ = 0;
};

/// For threads that leave it to others.
template <>
struct Fetcher<0> {
  __device__ Fetcher(CacheShape, Input<i32>, uint, Keys, Shared&) {}
  __device__ void start() {}
  __device__ static void finish() {}
};
