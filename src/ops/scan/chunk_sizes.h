#pragma once

#include <cstdint>

// How the kernels of chunk.cuh divide their work, and what they hand each other.

namespace ingot::chunks {

constexpr uint32_t length = 64;       ///< In tokens.
constexpr uint32_t key_width = 128;   ///< Smaller heads are filled up with zeros.
constexpr uint32_t strip_width = 64;  ///< The columns of S that a group takes through a sequence.

/// For each token of a chunk, of one head.
struct alignas(16) Factors {
  float log_decays[length];   ///< Summed from the chunk's start.
  uint32_t examples[length];  ///< How many have started since then.
  float from_start[length];   ///< What is left of S as it was before the chunk.
  float to_end[length];       ///< What is left of the token's update after the chunk.
  float strengths[length];
};

constexpr uint32_t walk_shared_bytes = 63 << 10;
constexpr uint32_t gradient_shared_bytes = 95 << 10;

}  // namespace ingot::chunks
