#pragma once

#include <deque>

#include "generate/ledger.h"
#include "generate/planner.h"
#include "generate/reply.h"
#include "generate/runner.h"
#include "ingot/engine.h"

namespace ingot {

/// Takes requests through passes. On a GPU it queues a pass before it has seen the tokens of the
/// one before, which the device hands on by itself, so that the device never waits for the host.
class Scheduler {
 public:
  /// The options have no 0 for a default.
  Scheduler(const Model& model, std::optional<Tokenizer> tokenizer, const EngineOptions& options);

  void submit(std::vector<int32_t> prompt, GenerateOptions options,
              std::function<void(Generation)> on_done);
  bool step();

  const Model& model() const { return runner_.model(); }
  const EngineOptions& options() const { return options_; }
  EngineStatus status() const;

 private:
  struct Request {
    Reply reply;
    std::function<void(Generation)> on_done;
    std::vector<int32_t> tokens;  // Those in the context.

    // While it runs:
    Holding holding = {};
    bool is_drawing = false;            // In the pass that is in flight.
    std::vector<int32_t> guesses = {};  // In its latest run.

    int64_t unread_count() const {
      return std::max<int64_t>(std::ssize(tokens) - holding.read_count, 0);
    }
  };
  using Handle = std::shared_ptr<Request>;

  struct Flight {
    std::vector<Handle> drawing;  // For each run, its request if that draws.
    PassResults results;
  };

  bool must_see_tokens() const;
  int64_t length_after_step(const Request& request) const;
  size_t missing_pages() const;
  void make_room();
  bool should_wait(const Request& request) const;
  void admit();
  void stop_running(Request& request);
  void retire();

  Demand demand_of(Request& request);
  SequenceRun begin_run(Request& request, int64_t length);
  std::optional<Flight> queue_pass();
  void collect(std::optional<Flight>& flight);
  void extend(const Handle& handle, int32_t id, std::span<const float> logits);

  EngineOptions options_;
  std::optional<Tokenizer> tokenizer_;
  int64_t choice_count_;
  Runner runner_;
  Ledger ledger_;
  std::deque<Handle> waiting_;
  std::vector<Handle> running_;  // The oldest first.
  std::optional<Flight> in_flight_;
  int64_t step_count_ = 0;
};

}  // namespace ingot
