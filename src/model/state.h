#pragma once

#include <cstdint>
#include <variant>

// What a part remembers during generation.

namespace ingot {

/// Keys and values for each token.
struct TokenState {
  int64_t key_head_count = 0;
  int64_t head_size = 0;
  int64_t window = 0;  ///< How many of the latest tokens it needs, or 0 for all.
};

/// Floats for each sequence, however long. They cannot be taken back to an earlier token.
struct SequenceState {
  int64_t float_count = 0;
};

using StateSpec = std::variant<std::monostate, TokenState, SequenceState>;

}  // namespace ingot
