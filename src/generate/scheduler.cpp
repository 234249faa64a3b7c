// Which requests run, and which pages they hold.

#include "generate/scheduler.h"

#include <algorithm>
#include <numeric>

#include "ops/shared/launch.h"

namespace ingot {
namespace {

// On a GPU, this many rows of prompts ride along in a step for little more than it costs anyway.
// The CPU pays for each row's logits, so there only a prompt's last token does.
constexpr int64_t riding_rows = 64;

}  // namespace

Scheduler::Scheduler(const Model& model, std::optional<Tokenizer> tokenizer,
                     const EngineOptions& options)
    : options_(options),
      tokenizer_(std::move(tokenizer)),
      // A model's vocabulary may be padded with ids that stand for nothing.
      choice_count_(std::min(model.config().vocabulary_size,
                             tokenizer_ ? tokenizer_->vocabulary_size() : INT64_MAX)),
      max_rows_(std::max(options.sequences * (1 + options.speculate), 2 * riding_rows)),
      max_prompt_rows_(options.sequences == 1 || model.device().info().is_host ? 1 : riding_rows),
      stepper_(model, {.sequence_count = options.sequences,
                       .context = options.context,
                       .page_count = options.cache_tokens / page_length,
                       .max_rows = static_cast<int64_t>(max_rows_),
                       .choice_count = choice_count_,
                       .cache = options.cache}),
      pages_(options.cache_tokens / page_length),
      free_sequences_(options.sequences) {
  std::iota(free_sequences_.rbegin(), free_sequences_.rend(), 0);
}

EngineStatus Scheduler::status() const {
  return {.waiting = std::ssize(waiting_),
          .running = std::ssize(running_),
          .free_cache_tokens = static_cast<int64_t>(pages_.available()) * page_length,
          .steps = step_count_};
}

void Scheduler::submit(std::vector<int32_t> prompt, GenerateOptions options,
                       std::function<void(Generation)> on_done) {
  waiting_.push_back(std::make_shared<Request>(
      Request{Reply(model().config(), tokenizer_ ? &*tokenizer_ : nullptr, std::move(options)),
              std::move(on_done), std::move(prompt)}));
}

bool Scheduler::step() {
  retire();
  make_room();
  admit();
  read_long_prompt();
  std::optional<Flight> earlier = std::exchange(in_flight_, queue_step());
  collect(earlier);
  if (must_see_tokens()) collect(in_flight_);
  retire();
  if (running_.empty()) in_flight_.reset();
  return !running_.empty() || !waiting_.empty();
}

bool Scheduler::must_see_tokens() const {
  return model().device().info().is_host || options_.speculate > 0;
}

/// For all that its next step may write.
size_t Scheduler::missing_pages(const Request& request) const {
  const int64_t length =
      std::ssize(request.tokens) + (request.drawing_row >= 0 ? 1 : 0) + options_.speculate;
  const auto needed =
      static_cast<size_t>(divide_up(std::min(length, options_.context), page_length));
  return needed - std::min(needed, request.pages.size());
}

size_t Scheduler::missing_pages() const {
  size_t count = 0;
  for (const Handle& request : running_) count += missing_pages(*request);
  return count;
}

/// The youngest give way, and later read their tokens again. The oldest alone always fits.
void Scheduler::make_room() {
  if (missing_pages() > pages_.available()) {
    collect(in_flight_);
    retire();
  }
  while (missing_pages() > pages_.available()) {
    stop_running(*running_.back());
    waiting_.push_front(running_.back());
    running_.pop_back();
  }
  for (const Handle& request : running_) take_pages(*request);
}

void Scheduler::admit() {
  // While a long prompt is being read, those behind it wait, and may then share its pages.
  const auto is_reading = [&](const Handle& it) { return it->unread_count() > max_prompt_rows_; };
  while (!waiting_.empty() && !free_sequences_.empty() &&
         std::ranges::none_of(running_, is_reading) && try_start(*waiting_.front())) {
    running_.push_back(waiting_.front());
    waiting_.pop_front();
  }
}

bool Scheduler::try_start(Request& request) {
  // The last token is read in any case, for its logits.
  while ((request.pages.size() + 1) * page_length < request.tokens.size()) {
    const auto page = pages_.reuse(request.prefix, request.page_tokens(request.pages.size()));
    if (!page) break;
    request.pages.push_back(*page);
  }
  // A page to spare for each keeps the newcomer from having to give way at once.
  if (missing_pages(request) + running_.size() > pages_.available()) {
    stop_running(request);
    return false;
  }
  request.sequence = free_sequences_.back();
  free_sequences_.pop_back();
  request.published_count = request.pages.size();
  request.read_count = request.pages.size() * page_length;
  Reply& reply = request.reply;
  if (reply.size() == 0) reply.result().reused_tokens = static_cast<int64_t>(request.read_count);
  stepper_.set_pages(request.sequence, 0, request.pages);
  take_pages(request);
  if (reply.is_penalised()) {
    stepper_.set_counts(request.sequence, reply.counts(request.tokens, choice_count_));
  }
  return true;
}

void Scheduler::take_pages(Request& request) {
  const size_t first = request.pages.size();
  while (missing_pages(request) > 0) request.pages.push_back(pages_.take());
  if (request.pages.size() == first) return;
  stepper_.set_pages(request.sequence, first, std::span(request.pages).subspan(first));
}

void Scheduler::publish_pages(Request& request) {
  const size_t full_count = std::min(request.read_count, request.tokens.size()) / page_length;
  for (size_t& page = request.published_count; page < full_count; ++page) {
    pages_.publish(request.prefix, request.page_tokens(page), request.pages[page]);
  }
}

// The last page goes first, so that a prefix is forgotten from its end.
void Scheduler::stop_running(Request& request) {
  for (; !request.pages.empty(); request.pages.pop_back()) pages_.release(request.pages.back());
  if (request.sequence >= 0) free_sequences_.push_back(request.sequence);
  request.sequence = request.drawing_row = -1;
  request.read_count = request.published_count = request.prefix = 0;
}

void Scheduler::retire() {
  std::vector<Handle> ended;
  const auto has_ended = [&](const Handle& request) {
    Reply& reply = request->reply;
    const auto& is_cancelled = reply.options().is_cancelled;
    if (!reply.has_ended() && is_cancelled && is_cancelled()) reply.end(StopReason::cancelled);
    if (reply.has_ended()) ended.push_back(request);
    return reply.has_ended();
  };
  std::erase_if(running_, has_ended);
  std::erase_if(waiting_, has_ended);
  for (const Handle& request : ended) {
    stop_running(*request);
    request->on_done(std::move(request->reply.result()));
  }
}

}  // namespace ingot
