#include "text/grammar/automaton.h"

#include <algorithm>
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

int32_t Automaton::Numbering::number_of(Threads threads) {
  std::ranges::sort(threads);
  threads.erase(std::unique(threads.begin(), threads.end()), threads.end());
  const auto [entry, is_new] = numbers_.try_emplace(std::move(threads), sets_.size());
  if (is_new) {
    sets_.push_back(&entry->first);
    size_bytes_ += 96 + entry->first.capacity() * sizeof(Thread);
  }
  return entry->second;
}

Automaton::Automaton(const Program& program)
    : program_(program), class_count_(program.byte_classes.back() + 1) {
  frames_.number_of({});
  state_of({});
}

void Automaton::renew_budget() { work_ -= std::min(work_, work_per_token); }

void Automaton::charge(size_t work) {
  work_ += work;
  if (work_ > max_overdraft || frames_.size_bytes() > max_frame_bytes) {
    fail("the grammar is too ambiguous: it can read the same text in too many ways");
  }
}

Automaton::State Automaton::state_of(Threads threads) {
  const State state = states_.number_of(std::move(threads));
  const size_t size = states_.size() * class_count_;
  work_ += size - moves_.size();
  moves_.resize(size, unknown);
  return state;
}

Automaton::State Automaton::close(Threads open) {
  Threads waiting;
  std::pmr::monotonic_buffer_resource arena;
  std::pmr::unordered_set<uint64_t> seen(&arena);
  // Rules are entered in order, so that each has heard from all its callers.
  std::map<int32_t, Threads> callers;
  while (!open.empty() || !callers.empty()) {
    if (open.empty()) {
      auto first = callers.extract(callers.begin());
      open.emplace_back(program_.entries[first.key()],
                        frames_.number_of(std::move(first.mapped())));
    }
    const auto [index, frame] = open.back();
    open.pop_back();
    charge(1);
    if (!seen.insert(uint64_t{static_cast<uint32_t>(index)} << 32 | frame).second) continue;
    const Step& step = program_.steps[index];
    const Threads& returns = frames_[frame];
    if (step.kind == Step::Kind::fork) {
      open.insert(open.end(), {{step.next, frame}, {step.other, frame}});
    } else if (step.kind == Step::Kind::finish) {
      open.insert(open.end(), returns.begin(), returns.end());
    } else if (step.kind == Step::Kind::call && step.next == Program::finish) {
      // A call at the end of a rule returns straight to that rule's callers, so right recursion
      // comes back to the same state.
      charge(returns.size());
      callers[step.other].insert(callers[step.other].end(), returns.begin(), returns.end());
    } else if (step.kind == Step::Kind::call) {
      callers[step.other].emplace_back(step.next, frame);
    } else if (step.kind != Step::Kind::dead) {
      waiting.emplace_back(index, frame);
    }
  }
  return state_of(std::move(waiting));
}

Automaton::State Automaton::make_move(State state, uint8_t byte) {
  Threads moved;
  charge(states_[state].size() / 8);
  for (const auto& [index, frame] : states_[state]) {
    const Step& step = program_.steps[index];
    if (step.kind == Step::Kind::bytes && byte >= step.low && byte <= step.high)
      moved.emplace_back(step.next, frame);
  }
  const State next = moved.empty() ? stuck : close(std::move(moved));
  moves_[state * class_count_ + program_.byte_classes[byte]] = next;
  return next;
}

std::vector<int32_t> Automaton::named_tokens(State state) const {
  std::vector<int32_t> ids;
  for (const auto& [index, frame] : states_[state]) {
    if (program_.steps[index].kind == Step::Kind::token) ids.push_back(program_.steps[index].other);
  }
  return ids;
}

Automaton::State Automaton::after_token(State state, int32_t id, std::string_view bytes) {
  State by_bytes = bytes.empty() ? stuck : state;
  for (const char byte : bytes) by_bytes = after_byte(by_bytes, byte);
  Threads moved;
  for (const auto& [index, frame] : states_[state]) {
    const Step& step = program_.steps[index];
    if (step.kind == Step::Kind::token && step.other == id) moved.emplace_back(step.next, frame);
  }
  if (moved.empty()) return by_bytes;
  moved.insert(moved.end(), states_[by_bytes].begin(), states_[by_bytes].end());
  return close(std::move(moved));
}

bool Automaton::can_end(State state) const {
  return std::ranges::count(states_[state], Program::end, &Thread::first) > 0;
}

Automaton::State Automaton::forget_all_but(State state) {
  Threads kept = states_[state];
  states_ = {};
  moves_.clear();
  state_of({});
  return state_of(std::move(kept));
}

}  // namespace ingot::grammar
