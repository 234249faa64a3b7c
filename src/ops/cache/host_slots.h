#pragma once

#include <array>
#include "kernels/cache_rows.h"
#include "ops/cache/cache.h"
#include "ops/shared/host_memory.h"

// The CPU's side of slots.slang.

namespace ingot {

struct HostPlace {
  template <typename Arguments>
  HostPlace(const Arguments& arguments, size_t row) {
    const auto* places = elements<uint32_t>(arguments.places);
    position = places[row];
    table = elements<uint32_t>(arguments.tables) +
            size_t{places[arguments.shape.row_count + row]} * arguments.shape.table_length;
  }

  size_t slot_of(size_t token) const {
    return size_t{table[token / page_length]} * page_length + token % page_length;
  }

  size_t position;
  const uint32_t* table;
};

/// What each byte of an fp8 cache stands for.
const std::array<float, 256>& fp8_values();

struct HostSlots {
  HostSlots(const kernels::CacheShape& layout, const Binding& cache)
      : shape(layout), padded_size((layout.head_size + 7) / 8 * 8), first(host_address(cache)) {}

  /// `head` counts the keys' and then the values'.
  std::byte* at(size_t slot, size_t head) const {
    return first + slot * shape.slot_words * 4 + head * padded_size * shape.bits / 8;
  }
  float& scale(size_t slot, size_t head) const {
    return reinterpret_cast<float*>(at(slot, head_count()))[head];
  }
  size_t head_count() const { return size_t{shape.first_value_head} + shape.key_head_count; }

  kernels::CacheShape shape;
  size_t padded_size;
  std::byte* first;
};

}  // namespace ingot
