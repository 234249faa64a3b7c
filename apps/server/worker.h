#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include "ingot/engine.h"

namespace ingot::server {

/// What one of a request's replies has gained.
struct Progress {
  std::vector<ReplyEvent> events;
  std::vector<TokenScore> scores;
  std::optional<Generation> result;  ///< Once it has ended.
};

/// Carries a request's replies from the engine's thread to the connection's.
class Channel {
 public:
  explicit Channel(size_t reply_count) : pending_(reply_count) {}

  void update(size_t reply, const std::function<void(Progress&)>& change);
  /// One for each reply. Waits until any has news, or for at most `patience`.
  std::vector<Progress> take(std::chrono::milliseconds patience);

  std::atomic<bool> is_cancelled = false;
  std::atomic<bool> is_cut_off = false;  ///< By the server's end, through no fault of the request.

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Progress> pending_;
  bool has_news_ = false;
};

struct Order {
  std::vector<int32_t> prompt;
  GenerateOptions options;
};

/// The one thread that uses the device.
class Worker {
 public:
  /// Without a model that generates, it has no engine, and only takes calls.
  Worker(const std::optional<Model>& model, const Tokenizer& tokenizer,
         const EngineOptions& options, int64_t max_waiting);
  ~Worker() { stop(); }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// Takes all of the orders or, throwing, none. They are cancelled when the result is dropped.
  std::shared_ptr<Channel> submit(std::vector<Order> orders);

  /// Runs `work` between two steps, and throws what it throws.
  void call(const std::function<void()>& work);

  /// Ends every reply that is under way with a failure.
  void stop();

  const EngineOptions& options() const { return options_; }
  bool generates() const { return engine_ != nullptr; }
  EngineStatus status() const;
  /// Why the engine broke down, if it has.
  std::optional<std::string> breakdown() const;

 private:
  void start(const std::shared_ptr<Channel>& channel, std::vector<Order> orders);
  void work();
  void step_until_stopped();

  std::unique_ptr<Engine> engine_;
  EngineOptions options_;
  int64_t max_waiting_;
  std::vector<std::pair<std::shared_ptr<Channel>, size_t>> unfinished_;

  mutable std::mutex mutex_;
  std::condition_variable wanted_;
  std::deque<std::packaged_task<void()>> tasks_;
  EngineStatus status_;
  bool is_stopping_ = false;
  std::optional<std::string> breakdown_;
  std::thread thread_;
};

}  // namespace ingot::server
