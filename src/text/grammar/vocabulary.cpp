#include "text/grammar/vocabulary.h"

#include <algorithm>
#include <optional>

#include "text/utf8.h"

namespace ingot::grammar {
namespace {

using State = Automaton::State;

// A plain token has at most this many characters. Each count costs a mask, and a step of the proof.
constexpr size_t max_plain_length = 32;
// Beyond this many states at one depth, trying every token costs no more than the proof.
constexpr size_t max_proof_states = 256;
constexpr size_t kept_memo_count = 8;

/// The characters whose first two bytes lie in these ranges. Any continuation may follow those.
struct Characters {
  uint8_t first_low, first_high;
  uint8_t size_bytes = 1;
  uint8_t second_low = 0x80, second_high = 0xBF;
};

constexpr auto plain_characters = std::to_array<Characters>({{' ', '"' - 1},
                                                             {'"' + 1, '\\' - 1},
                                                             {'\\' + 1, 0x7F},
                                                             {0xC2, 0xDF, 2},
                                                             {0xE0, 0xE0, 3, 0xA0},
                                                             {0xE1, 0xEC, 3},
                                                             {0xED, 0xED, 3, 0x80, 0x9F},
                                                             {0xEE, 0xEF, 3},
                                                             {0xF0, 0xF0, 4, 0x90},
                                                             {0xF1, 0xF3, 4},
                                                             {0xF4, 0xF4, 4, 0x80, 0x8F}});

/// In characters. It is 0 for a token that is not plain.
size_t plain_length(std::string_view token) {
  size_t length = 0;
  for (; !token.empty(); ++length) {
    const auto [kind, size_bytes, letter] = first_character(token);
    if (kind != Utf8Character::Kind::valid || letter < ' ' || letter == '"' || letter == '\\')
      return 0;
    token.remove_prefix(size_bytes);
  }
  return length <= max_plain_length ? length : 0;
}

std::vector<std::string_view> without_plain(std::vector<std::string_view> tokens) {
  std::ranges::replace_if(tokens, plain_length, std::string_view());
  return tokens;
}

void allow(Mask& mask, uint32_t id) { mask[id / 32] |= 1U << (id % 32); }

void keep_distinct(std::vector<State>& states) {
  std::ranges::sort(states);
  states.erase(std::unique(states.begin(), states.end()), states.end());
}

/// Every state that a plain character leads to from one of `states`, in order.
std::vector<State> after_plain(Automaton& automaton, const std::vector<State>& states) {
  const auto after_range = [&](const std::vector<State>& before, int low, int high) {
    std::vector<State> after;
    for (const State state : before) {
      for (int byte = low; byte <= high; ++byte) {
        const State next = automaton.after_byte(state, byte);
        if (after.empty() || after.back() != next) after.push_back(next);
      }
    }
    keep_distinct(after);
    return after;
  };
  std::vector<State> all;
  for (const Characters& range : plain_characters) {
    std::vector<State> ends = after_range(states, range.first_low, range.first_high);
    if (range.size_bytes > 1) ends = after_range(ends, range.second_low, range.second_high);
    for (int place = 2; place < range.size_bytes; ++place) ends = after_range(ends, 0x80, 0xBF);
    all.insert(all.end(), ends.begin(), ends.end());
  }
  keep_distinct(all);
  return all;
}

/// The count such that a plain token is allowed just if it has no more characters, if there is one.
std::optional<size_t> plain_room(Automaton& automaton, State state, size_t longest) {
  std::vector<State> states = {state};
  for (size_t count = 0; count < longest; ++count) {
    std::vector<State> next = after_plain(automaton, states);
    if (next.back() == Automaton::stuck) return count;
    if (next.front() == Automaton::stuck || next.size() > max_proof_states) return std::nullopt;
    if (next == states) break;
    states = std::move(next);
  }
  return longest;
}

}  // namespace

Vocabulary::Vocabulary(const std::vector<std::string_view>& tokens)
    : all_(tokens), others_(without_plain(tokens)), plain_(1, Mask((tokens.size() + 31) / 32)) {
  for (uint32_t id = 0; id < tokens.size(); ++id) {
    const size_t length = plain_length(tokens[id]);
    while (plain_.size() <= length) plain_.push_back(plain_.back());
    for (size_t most = length; most > 0 && most < plain_.size(); ++most) allow(plain_[most], id);
  }
}

/// Tokens that share their first bytes share the work of following them.
Mask Vocabulary::allowed_by_bytes(Automaton& automaton, State state) const {
  const std::optional<size_t> room = plain_room(automaton, state, plain_.size() - 1);
  const std::span<const TokenTrie::Node> nodes = (room ? others_ : all_).nodes;
  Mask mask = plain_[room.value_or(0)];
  std::vector<State> path(longest_bytes() + 1, state);
  for (size_t index = 0; index < nodes.size();) {
    const TokenTrie::Node node = nodes[index];
    const State next = automaton.after_byte(path[node.depth], node.byte);
    if (next == Automaton::stuck) {
      index = node.after;
      continue;
    }
    path[node.depth + 1] = next;
    if (node.id != TokenTrie::no_token) allow(mask, node.id);
    ++index;
  }
  return mask;
}

std::shared_ptr<Memo> Vocabulary::memo_for(const std::shared_ptr<const Program>& program,
                                           const Memo* full) const {
  const std::lock_guard lock(mutex_);
  memos_.remove_if([&](const std::shared_ptr<Memo>& memo) { return memo.get() == full; });
  const auto found = std::ranges::find_if(memos_, [&](const std::shared_ptr<Memo>& memo) {
    return memo->program == program || *memo->program == *program;
  });
  if (found != memos_.end()) {
    memos_.splice(memos_.begin(), memos_, found);
  } else {
    memos_.push_front(std::make_shared<Memo>(program));
    if (memos_.size() > kept_memo_count) memos_.pop_back();
  }
  return memos_.front();
}

}  // namespace ingot::grammar
