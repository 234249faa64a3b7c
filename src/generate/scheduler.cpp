// Which requests run.

#include "generate/scheduler.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "model/adapter_bank.h"

namespace ingot {
namespace {

// A request waits for another's prompt, if they have this many tokens in common that are still to
// be read. Fewer cost less to read twice than the wait does.
constexpr int64_t least_shared_tokens = 64;

/// Of the state that cannot be rewound. A reply that guesses needs one of them at every step.
int64_t snapshot_count(const EngineOptions& options) {
  return 4 + (options.speculate > 0 ? options.sequences : options.sequences / 2);
}

}  // namespace

Runner::Options Scheduler::runner_options(const EngineOptions& options, int64_t choice_count) {
  return {.sizes = {.sequence_count = options.sequences,
                    .context = options.context,
                    .page_count = options.cache_tokens / page_length,
                    .step_rows = options.step_tokens,
                    .snapshot_count = snapshot_count(options)},
          .max_draws = options.sequences * (1 + options.speculate),
          .choice_count = choice_count,
          .cache = options.cache};
}

Scheduler::Scheduler(const Model& model, std::optional<Tokenizer> tokenizer,
                     const EngineOptions& options)
    : options_(options),
      tokenizer_(std::move(tokenizer)),
      // A model's vocabulary may be padded with ids that stand for nothing.
      choice_count_(std::min(model.config().vocabulary_size,
                             tokenizer_ ? tokenizer_->vocabulary_size() : INT64_MAX)),
      runner_(model, runner_options(options, choice_count_)),
      ledger_(runner_.layout(), options.sequences) {
  if (options.draft) drafter_.emplace(*options.draft, runner_options(options, choice_count_));
#ifndef __EMSCRIPTEN__
  if (!options.prefix_cache.empty()) store_ = PrefixStore::open(options, runner_, ledger_);
#endif
}

void Scheduler::warm_up() {
  collect();
  runner_.warm_up();
  if (drafter_) drafter_->warm_up();
}

void Scheduler::forget_prefixes() {
  if (!running_.empty() || !waiting_.empty())
    fail("an engine cannot forget while it has replies to write");
  if (store_) fail("an engine with a prefix cache on disk cannot forget");
  ledger_.forget();
}

EngineStatus Scheduler::status() const {
  return {.waiting = std::ssize(waiting_),
          .running = std::ssize(running_),
          .free_cache_tokens = static_cast<int64_t>(ledger_.available_pages()) * page_length,
          .steps = step_count_,
          .guesses = guess_count_,
          .right_guesses = held_guess_count_};
}

void Scheduler::submit(std::vector<int32_t> prompt, GenerateOptions options,
                       std::function<void(Generation)> on_done) {
  const int32_t adapter = AdapterBank::number_of(model().adapter_bank(), options.adapter);
  Insets insets(prompt, std::exchange(options.percepts, {}));
  insets.disguise(prompt);
  waiting_.push_back(std::make_shared<Request>(
      Request{Reply(model().config(), tokenizer_ ? &*tokenizer_ : nullptr, std::move(options)),
              std::move(on_done), std::move(prompt), adapter, std::move(insets)}));
}

bool Scheduler::step() {
  retire();
  for (const Handle& request : running_) settle(*request);
  make_room();
  admit();
  for (const Handle& request : running_) hold_percepts(*request);
  if (std::ranges::any_of(running_, [](const Handle& it) { return it->reply.has_ended(); }))
    retire();
  queue_pass();
  // A guess follows a token that the host has seen.
  if (model().device().info().is_host || is_guessing() ||
      (!in_flight_.empty() && in_flight_.back().is_guessing))
    collect();
  retire();
  if (running_.empty()) in_flight_.clear();
  const bool is_busy = !running_.empty() || !waiting_.empty();
  return (store_ && store_->write_some(!is_busy)) || is_busy;
}

void Scheduler::settle(Request& request) {
  ledger_.settle(request.holding, request.tokens);
  std::erase_if(request.unkept_stops, [&](int64_t stop) {
    if (stop > request.holding.read_count) return false;
    store_->keep(std::span(request.tokens).first(static_cast<size_t>(stop) + 1), request.adapter);
    return true;
  });
}

bool Scheduler::is_guessing() const {
  return options_.speculate > 0 && (!guesses_by_model() || payoff_.should_guess());
}

/// With all that its next pass may write.
int64_t Scheduler::length_after_step(const Request& request) const {
  return std::min(std::ssize(request.tokens) + request.drawing_count + options_.speculate,
                  options_.context);
}

size_t Scheduler::missing_pages() const {
  size_t count = 0;
  for (const Handle& request : running_)
    count += Ledger::missing_pages(request->holding, length_after_step(*request));
  return count;
}

/// The youngest give way, and later read their tokens again. The oldest alone always fits.
void Scheduler::make_room() {
  if (missing_pages() > ledger_.available_pages()) {
    collect();
    retire();
  }
  while (missing_pages() > ledger_.available_pages()) {
    stop_running(*running_.back());
    waiting_.push_front(running_.back());
    running_.pop_back();
  }
  for (const Handle& request : running_)
    ledger_.reserve(request->holding, length_after_step(*request));
}

/// While the prompts under way fill the next pass, or are about to read much of its own.
bool Scheduler::should_wait(const Request& request) const {
  int64_t unread_count = 0;
  for (const Handle& other : running_) {
    unread_count += other->unread_count();
    if (other->unread_count() < least_shared_tokens || other->adapter != request.adapter) continue;
    const int64_t shared =
        std::ranges::mismatch(request.tokens, other->tokens).in1 - request.tokens.begin();
    if (shared >= other->holding.read_count + least_shared_tokens) return true;
  }
  return unread_count >= options_.step_tokens;
}

std::optional<Holding> Scheduler::start(const Request& request) {
  while (true) {
    // A page to spare for each keeps the newcomer from having to give way at once.
    std::optional<Holding> holding =
        ledger_.start(request.tokens, length_after_step(request), running_.size(), request.adapter);
    if (!holding || !store_ || store_->restore(*holding, request.tokens)) return holding;
    ledger_.stop(*holding, {});
  }
}

/// A tower that runs out of memory fails only its own request.
void Scheduler::hold_percepts(Request& request) {
  try {
    request.insets.hold_from(request.holding.read_count);
  } catch (const Error& error) {
    request.reply.end(StopReason::failure, error.what());
  }
}

void Scheduler::admit() {
  for (; !waiting_.empty() && !should_wait(*waiting_.front()); waiting_.pop_front()) {
    Request& request = *waiting_.front();
    std::optional<Holding> holding = start(request);
    if (!holding) return;
    request.holding = std::move(*holding);
    if (store_) request.unkept_stops = request.holding.stops;
    Reply& reply = request.reply;
    if (reply.size() == 0) reply.result().reused_tokens = request.holding.read_count;
    if (reply.is_penalised())
      runner_.set_counts(request.holding.sequence, reply.counts(request.tokens, choice_count_));
    running_.push_back(waiting_.front());
  }
}

void Scheduler::stop_running(Request& request) {
  if (store_ && request.holding.sequence >= 0) {
    settle(request);
    store_->keep(request.tokens, request.adapter);
  }
  ledger_.stop(request.holding, request.tokens);
  if (drafter_) drafter_->stop(request.draft_holding, request.tokens);
  request.drawing_count = 0;
  request.head_guess.reset();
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
