#include "text/grammar/automaton.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <memory_resource>
#include <unordered_set>

#include "core/error.h"

namespace ingot::grammar {
namespace {

// A few tokens may take long, as the first do. If all could, one reply would hold up a server.
constexpr size_t work_per_token = 1 << 20;
constexpr size_t max_overdraft = 1 << 22;
constexpr size_t max_frame_bytes = 128 << 20;

}  // namespace

size_t Automaton::Hash::operator()(const Thread& thread) const noexcept {
  return (static_cast<size_t>(thread.frame) * 1'000'003 + thread.room) * 1'000'033 + thread.step;
}

size_t Automaton::Hash::operator()(const Threads& threads) const {
  size_t hash = 0;
  for (const Thread& thread : threads) hash = std::rotl(hash, 5) * 1'000'037 + (*this)(thread);
  return hash;
}

int32_t Automaton::Numbering::number_of(Threads threads) {
  std::ranges::sort(threads);
  threads.erase(std::unique(threads.begin(), threads.end()), threads.end());
  const auto [entry, is_new] = numbers_.try_emplace(threads, sets_.size());
  if (is_new) {
    sets_.push_back(&entry->first);
    size_bytes_ += 96 + entry->first.capacity() * sizeof(Thread);
  }
  return entry->second;
}

Automaton::Automaton(const Program& program)
    : program_(program), class_count_(program.byte_classes.back() + 1) {
  frames_.number_of({});
  states_.number_of({});
  moves_.resize(class_count_, stuck);
}

void Automaton::renew(size_t& account) { account -= std::min(account, work_per_token); }

void Automaton::charge(size_t work) {
  *work_ += work;
  if (*work_ > max_overdraft || frames_.size_bytes() > max_frame_bytes) {
    fail("the grammar is too ambiguous: it can read the same text in too many ways");
  }
}

Automaton::State Automaton::state_of(Threads threads) {
  const State state = states_.number_of(std::move(threads));
  const size_t added = states_.size() * class_count_ - moves_.size();
  moves_.resize(moves_.size() + added, unknown);
  charge(added);
  return state;
}

Automaton::State Automaton::close(Threads open) {
  using enum Step::Kind;
  // Most states are small, and are made without growing any of these.
  constexpr size_t usual_count = 32;
  Threads waiting;
  waiting.reserve(usual_count);
  open.reserve(usual_count);
  std::array<std::byte, 4096> space;
  std::pmr::monotonic_buffer_resource arena(space.data(), space.size());
  std::pmr::unordered_set<Thread, Hash> seen(2 * usual_count, &arena);
  // By rule and room. Rules are entered in order, so that each has heard from all its callers.
  std::pmr::map<std::pair<int32_t, int32_t>, Threads> callers(&arena);
  while (!open.empty() || !callers.empty()) {
    if (open.empty()) {
      auto first = callers.extract(callers.begin());
      open.push_back({program_.entries[first.key().first],
                      frames_.number_of(std::move(first.mapped())), first.key().second});
    }
    const Thread thread = open.back();
    open.pop_back();
    charge(1);
    const Step& step = program_.steps[thread.step];
    // A thread that waits leads to no others, and its repeats are removed with the state's.
    if (step.kind != bytes && !seen.insert(thread).second) continue;
    const Threads& returns = frames_[thread.frame];
    if (step.kind == Step::Kind::fork) {
      open.insert(open.end(), {thread.at(step.next), thread.at(step.other)});
    } else if (step.kind == room) {
      open.push_back({step.next, thread.frame, step.other});
    } else if (step.kind == take) {
      if (thread.room >= step.other) open.push_back({step.next, thread.frame, thread.room - 1});
    } else if (step.kind == finish) {
      open.insert(open.end(), returns.begin(), returns.end());
    } else if (step.kind == call && step.next == Program::finish) {
      // A call at the end of a rule returns straight to that rule's callers, so right recursion
      // comes back to the same state.
      charge(returns.size());
      Threads& others = callers[{step.other, thread.room}];
      others.insert(others.end(), returns.begin(), returns.end());
    } else if (step.kind == call) {
      callers[{step.other, 0}].push_back(thread.at(step.next));
    } else if (step.kind != dead) {
      waiting.push_back(thread);
    }
  }
  return state_of(std::move(waiting));
}

/// Also makes the move for the bytes around this one that no thread tells from it.
Automaton::State Automaton::make_move(State state, uint8_t byte) {
  Threads moved;
  int low = 0;
  int high = 255;
  charge(states_[state].size() / 8);
  for (const Thread& thread : states_[state]) {
    const Step& step = program_.steps[thread.step];
    if (step.kind != Step::Kind::bytes) continue;
    if (byte >= step.low && byte <= step.high) moved.push_back(thread.at(step.next));
    if (byte >= step.low) low = std::max(low, byte > step.high ? step.high + 1 : int{step.low});
    if (byte <= step.high) high = std::min(high, byte < step.low ? step.low - 1 : int{step.high});
  }
  const State next = moved.empty() ? stuck : close(std::move(moved));
  State* moves = &moves_[state * class_count_];
  std::fill(moves + program_.byte_classes[low], moves + program_.byte_classes[high] + 1, next);
  return next;
}

std::vector<int32_t> Automaton::named_tokens(State state) const {
  std::vector<int32_t> ids;
  for (const Thread& thread : states_[state]) {
    const Step& step = program_.steps[thread.step];
    if (step.kind == Step::Kind::token) ids.push_back(step.other);
  }
  return ids;
}

Automaton::State Automaton::after_token(State state, int32_t id, std::string_view bytes) {
  State by_bytes = bytes.empty() ? stuck : state;
  for (const char byte : bytes) by_bytes = after_byte(by_bytes, byte);
  Threads moved;
  for (const Thread& thread : states_[state]) {
    const Step& step = program_.steps[thread.step];
    if (step.kind == Step::Kind::token && step.other == id) moved.push_back(thread.at(step.next));
  }
  if (moved.empty()) return by_bytes;
  moved.insert(moved.end(), states_[by_bytes].begin(), states_[by_bytes].end());
  return close(std::move(moved));
}

bool Automaton::can_end(State state) const {
  return std::ranges::count(states_[state], Program::end, &Thread::step) > 0;
}

/// A thread often waits within the rule for one character, so its frame's room is lowered too.
Automaton::State Automaton::alike_for(State state, int32_t count) {
  if (program_.largest_take == 0) return state;
  const auto lowered = [plenty = program_.largest_take + count](Threads threads) {
    for (Thread& thread : threads) thread.room = std::min(thread.room, plenty);
    return threads;
  };
  Threads threads = lowered(states_[state]);
  std::map<int32_t, int32_t> frames;
  for (Thread& thread : threads) {
    const auto [entry, is_new] = frames.try_emplace(thread.frame);
    if (is_new) {
      charge(frames_[thread.frame].size());
      entry->second = frames_.number_of(lowered(frames_[thread.frame]));
    }
    thread.frame = entry->second;
  }
  return state_of(std::move(threads));
}

Automaton::State Automaton::adopt(const Automaton& other, State state) {
  std::map<int32_t, int32_t> frames;  // Ours, by theirs.
  for (Threads open = other.states_[state]; !open.empty();) {
    const int32_t frame = open.back().frame;
    open.pop_back();
    const Threads& returns = other.frames_[frame];
    if (frames.try_emplace(frame).second) open.insert(open.end(), returns.begin(), returns.end());
  }
  const auto renumbered = [&](Threads threads) {
    for (Thread& thread : threads) thread.frame = frames[thread.frame];
    return threads;
  };
  for (auto& [theirs, ours] : frames) ours = frames_.number_of(renumbered(other.frames_[theirs]));
  return state_of(renumbered(other.states_[state]));
}

}  // namespace ingot::grammar
