#pragma once

#include <deque>

#include "generate/pages.h"
#include "generate/reply.h"
#include "ingot/engine.h"

namespace ingot {

/// Decides what goes into each step. On a GPU it queues a step before it has seen the tokens of the
/// one before, which the device hands on by itself, so that the device never waits for the host.
class Scheduler {
 public:
  /// The options have no 0 for a default.
  Scheduler(const Model& model, std::optional<Tokenizer> tokenizer, const EngineOptions& options);

  void submit(std::vector<int32_t> prompt, GenerateOptions options,
              std::function<void(Generation)> on_done);
  bool step();

  const Model& model() const { return stepper_.model(); }
  const EngineOptions& options() const { return options_; }
  EngineStatus status() const;

 private:
  struct Request {
    Reply reply;
    std::function<void(Generation)> on_done;
    std::vector<int32_t> tokens;  // Those in the context.

    // While it runs:
    int32_t sequence = -1;
    std::vector<int32_t> pages = {};
    size_t read_count = 0;  // Tokens that are in the cache, or queued to be.
    size_t published_count = 0;
    Pages::Prefix prefix = 0;
    int32_t drawing_row = -1;  // In the step that is in flight.

    size_t unread_count() const { return tokens.size() - std::min(read_count, tokens.size()); }
    Pages::Tokens page_tokens(size_t page) const {
      return std::span(tokens).subspan(page * page_length).first<page_length>();
    }
  };
  using Handle = std::shared_ptr<Request>;

  /// A request's rows that draw a token: its own, and one after each guess.
  struct Drawing {
    Handle request;
    size_t first_row;
    std::vector<int32_t> guesses = {};
  };

  struct Flight {
    std::vector<Drawing> drawings;
    StepResults results;
  };

  bool must_see_tokens() const;
  size_t missing_pages(const Request& request) const;
  size_t missing_pages() const;
  void make_room();
  void admit();
  bool try_start(Request& request);
  void take_pages(Request& request);
  void publish_pages(Request& request);
  void stop_running(Request& request);
  void retire();

  void read_long_prompt();
  void add_rows(const Handle& handle, std::vector<Row>& rows, Flight& flight);
  std::optional<Flight> queue_step();
  void collect(std::optional<Flight>& flight);
  void extend(const Handle& handle, int32_t id, std::span<const float> logits);

  EngineOptions options_;
  std::optional<Tokenizer> tokenizer_;
  int64_t choice_count_;
  size_t max_rows_;
  size_t max_prompt_rows_;
  Stepper stepper_;
  Pages pages_;
  std::vector<int32_t> free_sequences_;
  std::deque<Handle> waiting_;
  std::vector<Handle> running_;  // The oldest first.
  std::optional<Flight> in_flight_;
  int64_t step_count_ = 0;
};

}  // namespace ingot
