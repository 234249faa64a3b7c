#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/state.h"

namespace ingot {

/// What generation needs room for.
struct StateSizes {
  int64_t sequence_count = 1;
  int64_t context = 0;
  int64_t page_count = 0;  ///< For the layers that keep every token.
  int64_t step_rows = 0;   ///< The most in one pass.
  int64_t snapshot_count = 0;
};

/// How a model's state is pooled. Layers of one kind number their pages or slots alike.
struct StateLayout {
  struct Pool {
    int64_t window = 0;
    int64_t page_count = 0;
  };

  /// The first keeps every token. A window has one of its own where that is smaller, and large
  /// enough never to run out.
  std::vector<Pool> pools;
  int64_t slot_count = 0;  ///< Of the state that is kept for each sequence, or 0 without any.

  StateLayout(std::span<const StateSpec> states, const StateSizes& sizes);

  size_t pool_of(int64_t window) const;
};

}  // namespace ingot
