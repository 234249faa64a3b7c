#pragma once

#include <deque>

#include "core/stopwatch.h"
#include "generate/drafter.h"
#include "generate/ledger.h"
#include "generate/pace.h"
#include "generate/payoff.h"
#include "generate/planner.h"
#include "generate/prefix_store.h"
#include "generate/reply.h"
#include "generate/runner.h"
#include "ingot/engine.h"
#include "model/insets.h"

namespace ingot {

/// Takes requests through passes. On a GPU it queues a pass before it has seen the tokens of the
/// one before, which the device hands on by itself, so that the device never waits for the host.
class Scheduler {
 public:
  static Runner::Options runner_options(const EngineOptions& options, int64_t choice_count);

  /// The options have no 0 for a default.
  Scheduler(const Model& model, std::optional<Tokenizer> tokenizer, const EngineOptions& options);

  void submit(std::vector<int32_t> prompt, GenerateOptions options,
              std::function<void(Generation)> on_done);
  bool step();
  void warm_up();
  void forget_prefixes();

  const Model& model() const { return runner_.model(); }
  const EngineOptions& options() const { return options_; }
  EngineStatus status() const;

 private:
  struct Request {
    Reply reply;
    std::function<void(Generation)> on_done;
    std::vector<int32_t> tokens;  // Those in the context.
    int32_t adapter = 0;
    Insets insets = {};  // Their rows have negative ids among the tokens.

    // While it runs:
    Holding holding = {};
    Holding draft_holding = {};
    std::vector<int64_t> unkept_stops = {};  // Those of its holding that are still to be stored.
    std::optional<int32_t> head_guess = {};  // Of the token after its latest.
    int64_t drawing_count = 0;               // Its tokens in the passes that are in flight.
    std::vector<int32_t> guesses = {};       // In its latest run.

    int64_t unread_count() const {
      return std::max<int64_t>(std::ssize(tokens) - holding.read_count, 0);
    }
  };
  using Handle = std::shared_ptr<Request>;

  struct Flight {
    std::vector<Handle> drawing;  // For each run, its request if that draws.
    PassResults results;
    bool has_prompt = false;
    bool is_guessing = false;
  };

  /// Whether a draft or a head makes the guesses, which costs time even when they are wrong.
  bool guesses_by_model() const { return drafter_ || model().config().extras.has_multi_token_head; }
  bool is_guessing() const;
  int64_t length_after_step(const Request& request) const;
  size_t missing_pages() const;
  void make_room();
  bool should_wait(const Request& request) const;
  std::optional<Holding> start(const Request& request);
  void hold_percepts(Request& request);
  void admit();
  void settle(Request& request);
  void stop_running(Request& request);
  void retire();

  int64_t room_after_next(const Request& request) const;
  void make_guesses();
  Demand demand_of(Request& request);
  SequenceRun begin_run(Request& request, int64_t length);
  void set_masks(const Flight& flight);
  void queue_pass();
  /// Takes the tokens of all passes in flight, but the latest `kept_count`.
  void collect(size_t kept_count = 0);
  void take_results(const Flight& flight);
  int64_t take_tokens(const Handle& request, size_t first_output, std::span<const int32_t> tokens,
                      const PassResults& results);
  void extend(const Handle& handle, int32_t id, std::span<const float> logits);

  EngineOptions options_;
  std::optional<Tokenizer> tokenizer_;
  int64_t choice_count_;
  Runner runner_;
  Ledger ledger_;
  std::optional<Drafter> drafter_;
  std::unique_ptr<PrefixStore> store_;
  Payoff payoff_;
  Pace pace_{options_.steps_per_wait};
  Stopwatch since_tokens_;
  std::deque<Handle> waiting_;
  std::vector<Handle> running_;   // The oldest first.
  std::deque<Flight> in_flight_;  // The oldest first.
  int64_t step_count_ = 0;
  int64_t guess_count_ = 0;
  int64_t held_guess_count_ = 0;
};

}  // namespace ingot
