#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/grammar/program.h"

namespace ingot::grammar {

/// Runs a program as a deterministic automaton, whose states and moves are made when first needed.
///
/// A state is a set of threads, each a step, a frame and the room that it has left. A frame is the
/// set of threads that go on when the rule finishes. All the callers of a rule at one place in the
/// text share a frame, so an ambiguous grammar does not multiply stacks.
class Automaton {
 public:
  using State = int32_t;
  /// No text of the grammar starts with what led here.
  static constexpr State stuck = 0;

  /// `program` has to outlive this.
  explicit Automaton(const Program& program);

  State start() { return close({{program_.start}}); }

  State after_byte(State state, uint8_t byte) {
    const State known = moves_[state * class_count_ + program_.byte_classes[byte]];
    return known != unknown ? known : make_move(state, byte);
  }

  /// The tokens that the grammar names by id, and allows here.
  std::vector<int32_t> named_tokens(State state) const;
  /// A token may match by its id, by its bytes if it has any, or by both.
  State after_token(State state, int32_t id, std::string_view bytes);

  bool can_end(State state) const;

  /// A state that allows the same next `count` bytes, and is the same wherever room is plentiful.
  State alike_for(State state, int32_t count);

  /// The same state as one of another automaton of this program.
  State adopt(const Automaton& other, State state);

  /// Work is added to `account` from now on. A grammar that overdraws is refused as too ambiguous.
  void charge_to(size_t& account) { work_ = &account; }
  /// Allows the work of one more token.
  static void renew(size_t& account);

  size_t size_bytes() const {
    return frames_.size_bytes() + states_.size_bytes() + moves_.size() * sizeof(State);
  }

 private:
  struct Thread {
    int32_t step = 0;
    int32_t frame = 0;
    int32_t room = 0;

    Thread at(int32_t next) const { return {next, frame, room}; }
    auto operator<=>(const Thread&) const = default;
  };
  using Threads = std::vector<Thread>;

  struct Hash {
    size_t operator()(const Thread& thread) const noexcept;
    size_t operator()(const Threads& threads) const;
  };

  /// Gives equal sets equal numbers.
  class Numbering {
   public:
    int32_t number_of(Threads threads);
    const Threads& operator[](int32_t number) const { return *sets_[number]; }
    size_t size() const { return sets_.size(); }
    size_t size_bytes() const { return size_bytes_; }

   private:
    std::unordered_map<Threads, int32_t, Hash> numbers_;
    std::vector<const Threads*> sets_;
    size_t size_bytes_ = 0;
  };

  static constexpr State unknown = -1;

  State make_move(State state, uint8_t byte);
  /// The state of all the threads that `open` leads to without taking any text.
  State close(Threads open);
  State state_of(Threads threads);
  void charge(size_t work);

  const Program& program_;
  size_t class_count_;
  Numbering frames_;  // One holds threads of earlier ones only.
  Numbering states_;
  std::vector<State> moves_;  // By state, then by class of byte.
  size_t* work_ = nullptr;
};

}  // namespace ingot::grammar
