#pragma once

#include <memory>

#include "core/stopwatch.h"
#include "server/api_error.h"
#include "server/http.h"
#include "server/job.h"

namespace ingot::server {

using Kind = ReplyEvent::Kind;

/// A reply's reasoning, its text or one call, as far as it has come.
struct Block {
  Kind kind;
  std::string text = {};  ///< Of a call, the arguments.
  std::string name = {};
  std::string id = {};
};

struct Choice {
  bool is_cut() const { return result && result->stop_reason == StopReason::length; }
  size_t call_count() const { return std::ranges::count(blocks, Kind::call, &Block::kind); }

  std::vector<Block> blocks;
  std::vector<TokenScore> scores;
  std::optional<Generation> result;  ///< Once it has ended.
};

struct Usage {
  int64_t prompt_tokens = 0;
  int64_t cached_tokens = 0;  ///< Among the prompts'.
  int64_t written_tokens = 0;
  int64_t reasoning_tokens = 0;  ///< Among those written.
};

/// Follows a job's replies. A protocol derives from this, and says how it writes them.
class Answer : public std::enable_shared_from_this<Answer> {
 public:
  /// `service` outlives this.
  Answer(const Service& service, Job job);
  virtual ~Answer() = default;
  Answer(const Answer&) = delete;
  Answer& operator=(const Answer&) = delete;

  /// A stream returns at once, and is written later. `worker` outlives it.
  Response respond(Worker& worker, const Model& model, const std::function<bool()>& is_abandoned);

  Usage usage() const;
  const std::optional<Stopwatch>& since_first_output() const { return since_first_output_; }
  /// Of a stream that is over: the code of what ended it early, if anything did.
  std::string interruption() const { return is_done() ? "" : failure_code_.value_or("abandoned"); }

 protected:
  /// Without a stream, once every reply has ended.
  virtual Json whole() = 0;

  // Each gives a stream's events. Those that name a choice are about its last block.
  virtual std::string on_start() { return {}; }
  virtual std::string on_open(size_t /*choice*/) { return {}; }
  virtual std::string on_more(size_t choice, const std::string& text) = 0;
  virtual std::string on_close(size_t /*choice*/) { return {}; }
  virtual std::string on_finish(size_t choice) = 0;
  virtual std::string on_end() { return {}; }
  virtual std::string on_error(const ApiError& error) = 0;

  const Service& service() const { return service_; }
  const Job& job() const { return job_; }
  const std::string& model_name() const {
    return job_.options.adapter.empty() ? service_.model_name : job_.options.adapter;
  }
  const std::vector<Choice>& choices() const { return choices_; }
  /// If the job asks for them.
  const std::vector<TokenScore>& prompt_scores(size_t prompt) const {
    return prompt_scores_[prompt];
  }
  const std::string& id() const { return id_; }
  std::time_t time() const { return time_; }

 private:
  bool is_done() const;
  /// Waits a moment for news, and appends a stream's events.
  void receive(std::string& events);
  void take(size_t index, const ReplyEvent& event, std::string& events);
  void stream(const Send& send);

  const Service& service_;
  Job job_;
  std::vector<Choice> choices_;
  std::vector<std::vector<TokenScore>> prompt_scores_;
  std::shared_ptr<Channel> channel_;
  std::optional<Stopwatch> since_first_output_;
  std::optional<std::string> failure_code_;
  std::string id_;
  std::time_t time_ = std::time(nullptr);
};

/// Ends the work on a request whose client has left.
void require_wanted(bool is_abandoned);

/// A token may be part of a character, which becomes U+FFFD.
std::string text_of(const Json& json);
Response json_response(const Json& json);

/// One event of a stream, under the name of its `type`.
std::string named_event(const Json& json);

/// Runs `work` on the model, between two steps, unless the client has left. An error from it gets
/// this `code`.
void compute(Worker& worker, const std::function<bool()>& is_abandoned, const char* code,
             const std::function<void()>& work);

}  // namespace ingot::server
