#include "text/grammar/token_trie.h"

#include <algorithm>

#include "core/error.h"

namespace ingot::grammar {

TokenTrie::TokenTrie(const std::vector<std::string_view>& tokens) {
  std::vector<std::pair<std::string_view, int32_t>> sorted;
  for (int32_t id = 0; id < std::ssize(tokens); ++id) {
    if (!tokens[id].empty()) sorted.emplace_back(tokens[id], id);
    longest_bytes = std::max(longest_bytes, tokens[id].size());
  }
  if (longest_bytes >= 1 << 24) fail("a token of {} is too long", format_bytes(longest_bytes));
  std::ranges::sort(sorted);

  std::vector<size_t> path;
  const auto climb_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes[path.back()].after = nodes.size();
  };
  std::string_view previous;
  for (const auto& [token, id] : sorted) {
    const size_t shared = std::ranges::mismatch(token, previous).in1 - token.begin();
    climb_to(std::min(shared, token.size() - 1));
    while (path.size() < token.size()) {
      Node& node = nodes.emplace_back(Node{.id = no_token});
      node.depth = path.size();
      node.byte = token[path.size()] & 0xFF;
      path.push_back(nodes.size() - 1);
    }
    nodes.back().id = id;
    previous = token;
  }
  climb_to(0);
}

}  // namespace ingot::grammar
