#include "generate/guess.h"

#include <algorithm>

namespace ingot {
namespace {

// One token alone predicts too little to repay a wider step, and more than four add little.
constexpr size_t shortest_match = 2;
constexpr size_t longest_match = 4;

}  // namespace

std::span<const int32_t> guess_continuation(std::span<const int32_t> tokens, size_t count) {
  std::span<const int32_t> best;
  size_t best_length = shortest_match - 1;
  for (size_t end = tokens.size(); end-- > shortest_match && best_length < longest_match;) {
    size_t length = 0;
    while (length < std::min(end, longest_match) &&
           tokens[end - 1 - length] == tokens[tokens.size() - 1 - length]) {
      ++length;
    }
    if (length <= best_length) continue;
    best_length = length;
    best = tokens.subspan(end, std::min(count, tokens.size() - end));
  }
  return best;
}

}  // namespace ingot
