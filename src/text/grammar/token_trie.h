#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace ingot::grammar {

/// Tokens by their bytes, as a tree laid out in the order in which a depth-first search visits it.
struct TokenTrie {
  static constexpr int32_t no_token = -1;

  struct Node {
    uint32_t after;       ///< The first node that is not beneath this one.
    int32_t id;           ///< Tokens with equal bytes end in a node each, side by side.
    uint32_t depth : 24;  ///< The number of bytes before this one.
    uint32_t byte : 8;
  };

  /// From the bytes of each id. Those with none are left out.
  explicit TokenTrie(const std::vector<std::string_view>& tokens);

  std::vector<Node> nodes;
  size_t longest_bytes = 0;
};

}  // namespace ingot::grammar
