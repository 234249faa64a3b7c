#pragma once

#include <cstdint>
#include <exception>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/character_set.h"

namespace ingot::grammar {

/// What was asked for has no grammar, or none of a sensible size.
struct Inexpressible : std::exception {};

/// Bounds work, in units of some tens of nanoseconds.
class Budget {
 public:
  explicit Budget(uint64_t amount) : amount_(amount) {}

  void spend(uint64_t amount) {
    spent_ += amount;
    if (spent_ > amount_) throw Inexpressible();
  }
  bool is_half_spent() const { return spent_ > amount_ / 2; }

 private:
  uint64_t amount_;
  uint64_t spent_ = 0;
};

/// A regular set of texts, as a deterministic automaton over code points that starts in state 0.
/// Whatever makes one throws Inexpressible beyond `max_states`, or when its budget is spent.
class Language {
 public:
  static constexpr size_t max_states = 1 << 14;
  static constexpr int32_t never = INT32_MAX;

  /// For the code points after those of the edge before.
  struct Edge {
    char32_t last;
    int32_t target;
    auto operator<=>(const Edge&) const = default;
  };
  struct State {
    bool is_final = false;
    std::vector<Edge> edges;
    auto operator<=>(const State&) const = default;
  };

  /// Every text.
  Language() : states_{{true, {{max_code_point, 0}}}} {}

  /// Of the states that `start` leads to. `describe(key, lead)` calls `lead(last, key)` for each
  /// edge in order, up to the last code point, and returns whether the state is final.
  template <typename Key, typename Describe>
  static Language explore(Key start, Budget& budget, const Describe& describe) {
    std::map<Key, int32_t> numbers = {{std::move(start), 0}};
    std::vector<const Key*> keys = {&numbers.begin()->first};
    std::vector<State> states;
    while (states.size() < keys.size()) {
      if (keys.size() > max_states) throw Inexpressible();
      State state;
      state.is_final = describe(*keys[states.size()], [&](char32_t last, const Key& key) {
        budget.spend(4);
        const auto [entry, is_new] = numbers.try_emplace(key, static_cast<int32_t>(keys.size()));
        if (is_new) keys.push_back(&entry->first);
        append(state.edges, {last, entry->second});
      });
      states.push_back(std::move(state));
    }
    return Language(std::move(states));
  }

  static Language of_words(const std::vector<std::string_view>& words, Budget& budget);
  static Language at_least_as_long(int64_t length, Budget& budget);

  Language complement() const;
  Language intersection(const Language& other, Budget& budget) const;

  const std::vector<State>& states() const { return states_; }
  bool is_empty() const { return states_.size() == 1 && !states_[0].is_final; }
  bool contains(std::string_view text) const;

  /// For each state, the fewest characters that lead to a final one, or `never`.
  std::vector<int32_t> distances() const;
  /// The characters that lead from a state, by where they lead.
  std::map<int32_t, CharacterSet> moves(size_t state) const;

 private:
  /// Merges the states that are plainly alike.
  explicit Language(std::vector<State> states);

  static void append(std::vector<Edge>& edges, Edge edge);
  void redirect(const std::vector<int32_t>& replacements);

  std::vector<State> states_;
};

}  // namespace ingot::grammar
