#include "text/grammar/vocabulary.h"

#include <algorithm>
#include <optional>

#include "text/utf8.h"

namespace ingot::grammar {
namespace {

using State = Automaton::State;

// A longer token is in no alphabet. Each length costs a mask, and a step of the proof.
constexpr size_t max_length = 32;
// Beyond this many states at one depth, trying every token costs no more than the proof.
constexpr size_t max_proof_states = 256;
constexpr size_t kept_memo_count = 8;

/// The characters whose first two bytes lie in these ranges. Any continuation may follow those.
struct Characters {
  uint8_t first_low, first_high;
  uint8_t size_bytes = 1;
  uint8_t second_low = 0x80, second_high = 0xBF;
};

using Alphabet = std::span<const Characters>;

constexpr auto letters = std::to_array<Characters>({{'a', 'z'}, {'A', 'Z'}, {' ', ' '}});
constexpr auto unescaped = std::to_array<Characters>({{' ', '"' - 1},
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

/// Each includes the one before.
constexpr auto alphabets = std::to_array<Alphabet>(
    {Alphabet(letters).first(1), Alphabet(letters).first(2), letters, unescaped});

/// The narrowest alphabet that has a token, or else their count, and its length in characters.
std::pair<size_t, size_t> classify(std::string_view token) {
  size_t alphabet = 0;
  size_t length = 0;
  for (; !token.empty(); ++length) {
    const Utf8Character character = first_character(token);
    const auto holds = [first = token[0] & 0xFF](const Characters& range) {
      return first >= range.first_low && first <= range.first_high;
    };
    while (alphabet < alphabets.size() && std::ranges::none_of(alphabets[alphabet], holds))
      ++alphabet;
    if (character.kind != Utf8Character::Kind::valid) alphabet = alphabets.size();
    token.remove_prefix(character.size_bytes);
  }
  return {length == 0 || length > max_length ? alphabets.size() : alphabet, length};
}

void allow(Mask& mask, uint32_t id) { mask[id / 32] |= 1U << (id % 32); }

void keep_distinct(std::vector<State>& states) {
  std::ranges::sort(states);
  states.erase(std::unique(states.begin(), states.end()), states.end());
}

/// Every state that a character leads to from one of `states`, in order.
std::vector<State> after_any(Automaton& automaton, const std::vector<State>& states,
                             Alphabet alphabet) {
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
  for (const Characters& range : alphabet) {
    std::vector<State> ends = after_range(states, range.first_low, range.first_high);
    if (range.size_bytes > 1) ends = after_range(ends, range.second_low, range.second_high);
    for (int place = 2; place < range.size_bytes; ++place) ends = after_range(ends, 0x80, 0xBF);
    all.insert(all.end(), ends.begin(), ends.end());
  }
  keep_distinct(all);
  return all;
}

/// The length up to which every text of an alphabet is allowed, if no longer one is.
std::optional<size_t> room_for(Alphabet alphabet, Automaton& automaton, State state,
                               size_t longest) {
  std::vector<State> states = {state};
  for (size_t count = 0; count < longest; ++count) {
    std::vector<State> next = after_any(automaton, states, alphabet);
    if (next.back() == Automaton::stuck) return count;
    if (next.front() == Automaton::stuck || next.size() > max_proof_states) return std::nullopt;
    if (next == states) break;
    states = std::move(next);
  }
  return longest;
}

/// Tokens that share their first bytes share the work of following them.
void try_each(const TokenTrie& trie, Automaton& automaton, State state, Mask& mask) {
  const std::span<const TokenTrie::Node> nodes = trie.nodes;
  std::vector<State> path(trie.longest_bytes + 1, state);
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
}

}  // namespace

Vocabulary::Vocabulary(const std::vector<std::string_view>& tokens) {
  std::vector<std::pair<size_t, size_t>> classes;
  std::ranges::transform(tokens, std::back_inserter(classes), classify);
  std::vector<Mask> by_length(1, Mask((tokens.size() + 31) / 32));
  for (size_t slice = 0; slice <= alphabets.size(); ++slice) {
    std::vector<std::string_view> own(tokens.size());
    if (slice == alphabets.size()) by_length.resize(1);
    for (uint32_t id = 0; id < tokens.size(); ++id) {
      const auto [alphabet, length] = classes[id];
      if (alphabet == slice) own[id] = tokens[id];
      if (alphabet != slice || slice == alphabets.size()) continue;
      while (by_length.size() <= length) by_length.push_back(by_length.back());
      for (size_t most = length; most < by_length.size(); ++most) allow(by_length[most], id);
    }
    slices_.push_back({TokenTrie(own), by_length});
    longest_bytes_ = std::max(longest_bytes_, slices_.back().own.longest_bytes);
  }
}

Mask Vocabulary::allowed_by_bytes(Automaton& automaton, State state) const {
  Mask mask = slices_.back().by_length[0];
  size_t settled_count = alphabets.size();
  for (; settled_count > 0; --settled_count) {
    const std::vector<Mask>& by_length = slices_[settled_count - 1].by_length;
    const std::optional<size_t> room =
        room_for(alphabets[settled_count - 1], automaton, state, by_length.size() - 1);
    if (!room) continue;
    mask = by_length[*room];
    break;
  }
  for (const Slice& slice : std::span(slices_).subspan(settled_count))
    try_each(slice.own, automaton, state, mask);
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
