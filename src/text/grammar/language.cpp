#include "text/grammar/language.h"

#include <algorithm>
#include <tuple>

#include "text/utf8.h"

namespace ingot::grammar {
namespace {

// Each pass merges the states whose edges have become equal. Later ones find little.
constexpr int max_merging_passes = 6;

}  // namespace

/// No text holds a surrogate, so those go with the code point before them.
void Language::append(std::vector<Edge>& edges, Edge edge) {
  if (edge.last >= 0xD7FF) edge.last = std::max<char32_t>(edge.last, 0xDFFF);
  if (!edges.empty() && edge.last <= edges.back().last) return;
  if (!edges.empty() && edge.target == edges.back().target) edges.pop_back();
  edges.push_back(edge);
}

Language::Language(std::vector<State> states) : states_(std::move(states)) {
  // The states that lead nowhere become one, and so do those that take everything.
  for (int side = 0; side < 2; ++side) {
    const std::vector<int32_t> distance = distances();
    const auto first = static_cast<int32_t>(std::ranges::find(distance, never) - distance.begin());
    std::vector<int32_t> replacements(states_.size());
    for (int32_t state = 0; state < std::ssize(states_); ++state)
      replacements[state] = distance[state] == never ? first : state;
    redirect(replacements);
    for (State& state : states_) state.is_final = !state.is_final;
  }
  for (int pass = 0; pass < max_merging_passes; ++pass) {
    const auto is_less = [](const State* first, const State* second) { return *first < *second; };
    std::map<const State*, int32_t, decltype(is_less)> firsts;
    std::vector<int32_t> replacements;
    replacements.reserve(states_.size());
    for (const State& state : states_)
      replacements.push_back(firsts.try_emplace(&state, replacements.size()).first->second);
    if (firsts.size() == states_.size()) break;
    redirect(replacements);
  }
}

/// Keeps only the states that can still be reached.
void Language::redirect(const std::vector<int32_t>& replacements) {
  std::vector<int32_t> numbers(states_.size(), never);
  std::vector<int32_t> order = {0};
  std::vector<State> kept;
  numbers[0] = 0;
  while (kept.size() < order.size()) {
    const State& old = states_[order[kept.size()]];
    State& state = kept.emplace_back(State{old.is_final});
    for (const auto& [last, target] : old.edges) {
      int32_t& number = numbers[replacements[target]];
      if (number == never) {
        number = static_cast<int32_t>(order.size());
        order.push_back(replacements[target]);
      }
      append(state.edges, {last, number});
    }
  }
  states_ = std::move(kept);
}

Language Language::of_words(const std::vector<std::string_view>& words, Budget& budget) {
  std::vector<std::u32string> sorted;
  for (const std::string_view word : words) {
    budget.spend(1 + word.size());
    sorted.push_back(to_code_points(word));
  }
  std::ranges::sort(sorted);
  // A run of words, and the length of the start that they share.
  using Key = std::tuple<size_t, size_t, size_t>;
  return explore(Key(0, sorted.size(), 0), budget, [&](const Key& key, const auto& lead) {
    auto [begin, end, length] = key;
    const bool is_word = begin < end && sorted[begin].size() == length;
    while (begin < end && sorted[begin].size() == length) ++begin;
    for (size_t next = begin; begin < end; begin = next) {
      const char32_t letter = sorted[begin][length];
      while (next < end && sorted[next][length] == letter) ++next;
      if (letter > 0) lead(letter - 1, Key());
      lead(letter, Key(begin, next, length + 1));
    }
    lead(max_code_point, Key());
    return is_word;
  });
}

Language Language::at_least_as_long(int64_t length, Budget& budget) {
  return explore(length, budget, [](int64_t missing, const auto& lead) {
    lead(max_code_point, std::max<int64_t>(missing - 1, 0));
    return missing == 0;
  });
}

Language Language::complement() const {
  Language result = *this;
  for (State& state : result.states_) state.is_final = !state.is_final;
  return result;
}

Language Language::intersection(const Language& other, Budget& budget) const {
  using Key = std::pair<int32_t, int32_t>;
  const std::vector<int32_t> our_distances = distances();
  const std::vector<int32_t> their_distances = other.distances();
  budget.spend(4 * (states_.size() + other.states_.size()));
  Key lost = {never, never};  // The first pair that leads nowhere stands for them all.
  return explore(Key(), budget, [&](const Key& key, const auto& lead) {
    const State& ours = states_[key.first];
    const State& theirs = other.states_[key.second];
    for (auto first = ours.edges.begin(), second = theirs.edges.begin();
         first != ours.edges.end();) {
      const char32_t last = std::min(first->last, second->last);
      const Key next = {first->target, second->target};
      const bool is_lost =
          our_distances[next.first] == never || their_distances[next.second] == never;
      if (is_lost && lost.first == never) lost = next;
      lead(last, is_lost ? lost : next);
      if (first->last == last) ++first;
      if (second->last == last) ++second;
    }
    return ours.is_final && theirs.is_final;
  });
}

bool Language::contains(std::string_view text) const {
  int32_t state = 0;
  for (const char32_t letter : to_code_points(text))
    state = std::ranges::lower_bound(states_[state].edges, letter, {}, &Edge::last)->target;
  return states_[state].is_final;
}

std::vector<int32_t> Language::distances() const {
  std::vector<std::vector<int32_t>> sources(states_.size());
  std::vector<int32_t> result(states_.size(), never);
  std::vector<int32_t> order;
  for (int32_t state = 0; state < std::ssize(states_); ++state) {
    for (const Edge& edge : states_[state].edges) sources[edge.target].push_back(state);
    if (!states_[state].is_final) continue;
    result[state] = 0;
    order.push_back(state);
  }
  for (size_t place = 0; place < order.size(); ++place) {
    for (const int32_t source : sources[order[place]]) {
      if (result[source] != never) continue;
      result[source] = result[order[place]] + 1;
      order.push_back(source);
    }
  }
  return result;
}

std::map<int32_t, CharacterSet> Language::moves(size_t state) const {
  std::map<int32_t, std::vector<CharacterSet::Range>> ranges;
  char32_t first = 0;
  for (const auto& [last, target] : states_[state].edges) {
    ranges[target].emplace_back(first, last);
    first = last + 1;
  }
  std::map<int32_t, CharacterSet> sets;
  for (auto& [target, listed] : ranges) sets.emplace(target, std::move(listed));
  return sets;
}

}  // namespace ingot::grammar
