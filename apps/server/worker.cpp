#include "server/worker.h"

#include <fmt/format.h>

#include "server/api_error.h"

namespace ingot::server {
namespace {

constexpr const char* stopping_message = "the server is stopping";

/// A client that is slow to read gets fewer, longer pieces.
void append(const ReplyEvent& event, std::vector<ReplyEvent>& events) {
  if (events.empty() || events.back().kind != event.kind || event.kind == ReplyEvent::Kind::call)
    return events.push_back(event);
  events.back().text += event.text;
}

}  // namespace

void Channel::update(size_t reply, const std::function<void(Progress&)>& change) {
  {
    const std::scoped_lock lock(mutex_);
    change(pending_[reply]);
    has_news_ = true;
  }
  changed_.notify_one();
}

std::vector<Progress> Channel::take(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [&] { return has_news_; });
  has_news_ = false;
  return std::exchange(pending_, std::vector<Progress>(pending_.size()));
}

Worker::Worker(const std::optional<Model>& model, const Tokenizer& tokenizer,
               const EngineOptions& options, int64_t max_waiting)
    : options_(options), max_waiting_(max_waiting) {
  if (model && !model->config().extras.is_encoder) {
    engine_ = std::make_unique<Engine>(*model, tokenizer, options);
    options_ = engine_->options();
    status_ = engine_->status();
    // A driver that is emulated would take minutes to compile it all.
    if (!model->device().info().is_software) engine_->warm_up();
  } else if (model) {
    options_.context = model->config().context;
  }
  thread_ = decltype(thread_)([this] { work(); });
}

std::shared_ptr<Channel> Worker::submit(std::vector<Order> orders) {
  if (const int64_t most = options().sequences + max_waiting_; std::ssize(orders) > most) {
    throw ApiError(400, "too_many_replies",
                   fmt::format("the request asks for {} replies, and this server holds at most {}",
                               orders.size(), most));
  }
  for (const Order& order : orders) engine_->check(order.prompt, order.options);
  const auto channel = std::make_shared<Channel>(orders.size());
  std::shared_ptr<Channel> cancelling(channel.get(),
                                      [channel](Channel*) { channel->is_cancelled = true; });
  call([&] { start(channel, std::move(orders)); });
  return cancelling;
}

void Worker::start(const std::shared_ptr<Channel>& channel, std::vector<Order> orders) {
  if (std::ssize(unfinished_) + std::ssize(orders) > options().sequences + max_waiting_) {
    throw ApiError(
        429, "queue_full",
        fmt::format("the server is writing {} replies at a time, and at most {} may wait",
                    options().sequences, max_waiting_));
  }
  for (size_t i = 0; i < orders.size(); ++i) {
    GenerateOptions& options = orders[i].options;
    options.is_cancelled = [channel] { return channel->is_cancelled.load(); };
    options.on_event = [=](const ReplyEvent& event) {
      channel->update(i, [&](Progress& progress) { append(event, progress.events); });
    };
    options.on_score = [=](const TokenScore& score) {
      channel->update(i, [&](Progress& progress) { progress.scores.push_back(score); });
    };
    engine_->submit(std::move(orders[i].prompt), std::move(options), [=, this](Generation result) {
      std::erase(unfinished_, std::pair(channel, i));
      channel->update(i, [&](Progress& progress) { progress.result = std::move(result); });
    });
    unfinished_.emplace_back(channel, i);
  }
}

void Worker::call(const std::function<void()>& work) {
  std::packaged_task<void()> task(work);
  std::future<void> done = task.get_future();
  {
    const std::scoped_lock lock(mutex_);
    if (is_stopping_) throw ApiError(503, "stopping", stopping_message);
    tasks_.push_back(std::move(task));
  }
  wanted_.notify_one();
  try {
    done.get();
  } catch (const std::future_error&) {
    throw ApiError(503, "stopping", stopping_message);
  }
}

void Worker::stop() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  wanted_.notify_one();
  if (thread_.joinable()) thread_.join();
}

EngineStatus Worker::status() const {
  const std::scoped_lock lock(mutex_);
  return status_;
}

std::optional<std::string> Worker::breakdown() const {
  const std::scoped_lock lock(mutex_);
  return breakdown_;
}

void Worker::step_until_stopped() {
  for (bool is_busy = false;; is_busy = engine_ && engine_->step()) {
    std::unique_lock lock(mutex_);
    if (engine_) status_ = engine_->status();
    wanted_.wait(lock, [&] { return is_busy || is_stopping_ || !tasks_.empty(); });
    if (is_stopping_) return;
    auto tasks = std::exchange(tasks_, {});
    lock.unlock();
    for (auto& task : tasks) task();
  }
}

void Worker::work() {
  std::optional<std::string> cause;
  try {
    step_until_stopped();
  } catch (const std::exception& error) {
    cause = error.what();
  }
  for (const auto& [channel, reply] : unfinished_) {
    channel->is_cut_off = true;
    channel->update(reply, [&](Progress& progress) {
      progress.result = {.stop_reason = StopReason::failure,
                         .failure = cause.value_or(stopping_message)};
    });
  }
  const std::scoped_lock lock(mutex_);
  is_stopping_ = true;
  breakdown_ = cause;
  tasks_.clear();
}

}  // namespace ingot::server
