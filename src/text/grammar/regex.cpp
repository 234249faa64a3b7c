#include "text/grammar/regex.h"

#include <algorithm>
#include <deque>
#include <ranges>
#include <utility>

namespace ingot::grammar {
namespace {

constexpr size_t max_nodes = 1 << 17;

/// A nondeterministic automaton, written backwards: each function is given what follows.
class Network {
 public:
  explicit Network(Budget& budget) : budget_(budget) {}

  Language search_for(const Regex& regex) {
    const int32_t skip = add({Node::fork, build(regex, matched)});
    const int32_t any = add_characters(sets_.emplace_back(CharacterSet().complement()), skip);
    nodes_[skip].other = any;
    return determinize(skip, true);
  }

 private:
  struct Node {
    /// After `match`, any text may follow.
    enum Kind { match, dead, characters, fork, start, not_start, end } kind;
    int32_t next = 0;
    int32_t other = 0;
    const CharacterSet* set = nullptr;
  };

  static constexpr int32_t matched = 0;
  static constexpr int32_t nowhere = 1;

  /// Whether the text may end here, and the nodes that wait for a character, or only `matched`.
  using Key = std::pair<bool, std::vector<int32_t>>;

  int32_t add(Node node) {
    budget_.spend(1);
    if (nodes_.size() > max_nodes) throw Inexpressible();
    nodes_.push_back(node);
    return static_cast<int32_t>(nodes_.size() - 1);
  }

  int32_t either(int32_t first, int32_t second) {
    return first == nowhere ? second : add({Node::fork, first, second});
  }

  int32_t add_characters(const CharacterSet& set, int32_t next) {
    return add({.kind = Node::characters, .next = next, .set = &set});
  }

  int32_t build(const Regex& regex, int32_t next) {
    budget_.spend(1);
    int32_t first = nowhere;
    switch (regex.kind) {
      case Regex::Kind::characters: return add_characters(regex.characters, next);
      case Regex::Kind::start: return add({Node::start, next});
      case Regex::Kind::end: return add({Node::end, next});
      case Regex::Kind::repetition: return add_repetition(regex, next);
      case Regex::Kind::ahead:
      case Regex::Kind::not_ahead: return add_lookahead(regex, next);
      case Regex::Kind::sequence:
        for (const Regex& part : std::views::reverse(regex.parts)) next = build(part, next);
        return next;
      case Regex::Kind::choice:
        for (const Regex& part : regex.parts) first = either(first, build(part, next));
    }
    return first;
  }

  int32_t add_repetition(const Regex& regex, int32_t next) {
    int32_t first = next;
    if (regex.most == Regex::unbounded) {
      first = add({Node::fork, next});
      ++open_loop_count_;
      const int32_t body = build(regex.parts[0], first);
      --open_loop_count_;
      nodes_[first].other = body;
    }
    for (int32_t count = regex.least; count < regex.most; ++count)
      first = either(next, build(regex.parts[0], first));
    for (int32_t count = 0; count < regex.least; ++count) first = build(regex.parts[0], first);
    return first;
  }

  /// The rest of the text has to suit both the lookahead and `next`, which within a loop is not
  /// yet whole.
  int32_t add_lookahead(const Regex& regex, int32_t next) {
    if (open_loop_count_ > 0) throw Inexpressible();
    const int32_t body = build(regex.parts[0], matched);
    int32_t first = nowhere;
    for (const bool is_start : {true, false}) {
      Language seen = determinize(body, is_start);
      if (regex.kind == Regex::Kind::not_ahead) seen = seen.complement();
      const int32_t rest = add_language(seen.intersection(determinize(next, is_start), budget_));
      first = either(first, add({is_start ? Node::start : Node::not_start, rest}));
    }
    return first;
  }

  int32_t add_language(const Language& language) {
    const std::vector<int32_t> distances = language.distances();
    const auto first = static_cast<int32_t>(nodes_.size());
    for (size_t state = 0; state < distances.size(); ++state) add({Node::fork, nowhere, nowhere});
    for (size_t state = 0; state < distances.size(); ++state) {
      int32_t ways = language.states()[state].is_final ? add({Node::end, matched}) : nowhere;
      for (const auto& [target, set] : language.moves(state)) {
        if (distances[target] == Language::never) continue;
        ways = either(ways, add_characters(sets_.emplace_back(set), first + target));
      }
      nodes_[first + state].next = ways;
    }
    return first;
  }

  /// Follows all that takes no character: first as if more text came, and then as if none did.
  Key close(std::vector<int32_t> open, bool is_start) {
    Key key;
    std::vector<int32_t> at_end;
    visits_.resize(nodes_.size());
    ++visit_;
    for (const bool has_ended : {false, true}) {
      while (!open.empty()) {
        const int32_t index = open.back();
        open.pop_back();
        budget_.spend(1);
        if (std::exchange(visits_[index], visit_) == visit_) continue;
        const Node& node = nodes_[index];
        if (node.kind == Node::match && !has_ended) return {true, {matched}};
        if (node.kind == Node::match) key.first = true;
        if (node.kind == Node::characters && !has_ended) key.second.push_back(index);
        if (node.kind == Node::fork) open.insert(open.end(), {node.next, node.other});
        if (node.kind == (is_start ? Node::start : Node::not_start)) open.push_back(node.next);
        if (node.kind == Node::end) (has_ended ? open : at_end).push_back(node.next);
      }
      open.swap(at_end);
    }
    std::ranges::sort(key.second);
    return key;
  }

  Language determinize(int32_t first, bool is_start) {
    return Language::explore(close({first}, is_start), budget_,
                             [&](const Key& key, const auto& lead) {
                               const auto& [is_final, waiting] = key;
                               if (waiting == std::vector{matched}) {
                                 lead(max_code_point, key);
                                 return true;
                               }
                               std::vector<char32_t> lasts = {max_code_point};
                               for (const int32_t index : waiting) {
                                 for (const auto& [low, high] : nodes_[index].set->ranges())
                                   lasts.insert(lasts.end(), {low > 0 ? low - 1 : high, high});
                               }
                               budget_.spend(lasts.size());
                               std::ranges::sort(lasts);
                               lasts.erase(std::unique(lasts.begin(), lasts.end()), lasts.end());
                               std::map<std::vector<int32_t>, Key> closed;
                               for (const char32_t last : lasts) {
                                 std::vector<int32_t> moved;
                                 budget_.spend(waiting.size());
                                 for (const int32_t index : waiting) {
                                   if (nodes_[index].set->contains(last))
                                     moved.push_back(nodes_[index].next);
                                 }
                                 const auto [entry, is_new] = closed.try_emplace(moved);
                                 if (is_new) entry->second = close(std::move(moved), false);
                                 lead(last, entry->second);
                               }
                               return is_final;
                             });
  }

  Budget& budget_;
  std::vector<Node> nodes_ = {{Node::match}, {Node::dead}};
  std::deque<CharacterSet> sets_;
  int open_loop_count_ = 0;
  std::vector<size_t> visits_;  // For each node, the latest closing that has seen it.
  size_t visit_ = 0;
};

}  // namespace

Language language_of(std::string_view pattern, Budget& budget) {
  return Network(budget).search_for(parse_regex(pattern, budget));
}

}  // namespace ingot::grammar
