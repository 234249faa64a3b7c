// The runs of each pass, and what becomes of their tokens.

#include <algorithm>
#include <utility>

#include "generate/guess.h"
#include "generate/scheduler.h"
#include "model/decoder.h"

namespace ingot {

namespace {

// Penalties and masks follow the tokens that were drawn, and know nothing of guesses.
bool takes_guesses(const Reply& reply) { return !reply.is_penalised() && !reply.options().grammar; }

}  // namespace

void Scheduler::make_guesses() {
  std::vector<Drafter::Wish> wishes;
  for (const Handle& handle : running_) {
    Request& request = *handle;
    request.guesses.clear();
    const int64_t count = std::min(options_.speculate, room_after_next(request));
    // A run that follows a wrong guess may have tokens to read again, and can carry no more.
    if (!is_guessing() || request.drawing_count > 0 || request.unread_count() > 1 || count <= 0 ||
        !takes_guesses(request.reply)) {
      continue;
    }
    if (drafter_) {
      if (!request.insets.empty()) continue;
      wishes.push_back(
          {request.draft_holding, request.tokens, request.reply, count, request.guesses});
    } else if (guesses_by_model()) {
      if (request.head_guess) request.guesses = {*request.head_guess};
    } else {
      std::ranges::copy(guess_continuation(request.tokens, count), back_inserter(request.guesses));
      request.guesses.erase(
          std::ranges::find_if(request.guesses, [](int32_t id) { return id < 0; }),
          request.guesses.end());
    }
  }
  if (drafter_) drafter_->guess(wishes);
}

int64_t Scheduler::room_after_next(const Request& request) const {
  return std::min(request.reply.room() - 1, options_.context - std::ssize(request.tokens));
}

Demand Scheduler::demand_of(Request& request) {
  if (request.drawing_count > 0)
    return {.token_count = room_after_next(request) >= request.drawing_count ? 1 : 0,
            .is_reply = true};
  if (request.unread_count() > 1) {
    return {.token_count = request.unread_count(),
            .room = Ledger::room_before_stop(request.holding)};
  }
  request.guesses.resize(request.reply.checkable_count(request.guesses));
  if (!request.guesses.empty() && !ledger_.make_undoable(request.holding)) request.guesses.clear();
  return {.token_count = 1 + std::ssize(request.guesses), .is_reply = true};
}

SequenceRun Scheduler::begin_run(Request& request, int64_t length) {
  const bool is_fed = request.drawing_count > 0;
  const auto guess_count = std::ssize(request.guesses);
  std::vector<int32_t> ids{SequenceRun::drawn_token};
  if (!is_fed) {
    const auto first = request.tokens.begin() + request.holding.read_count;
    ids.assign(first, first + length - guess_count);
    for (int32_t& id : ids) id = std::max(id, 0);
    ids.insert(ids.end(), request.guesses.begin(), request.guesses.end());
  }
  SequenceRun run = ledger_.begin_run(request.holding, std::move(ids), guess_count);
  if (!request.insets.empty()) run.insets = &request.insets;
  if (request.unread_count() > 0) {
    run.next_id = std::max(request.tokens[request.holding.read_count], 0);
    return run;
  }

  const Reply& reply = request.reply;
  for (int64_t ahead = 0; ahead <= guess_count; ++ahead)
    run.draws.push_back(reply.draw(run.sequence, ahead + request.drawing_count));
  run.wants_logits = reply.options().log_probabilities.has_value();
  run.wants_guess = is_guessing() && guesses_by_model() && !drafter_ && takes_guesses(reply);
  return run;
}

void Scheduler::set_masks(const Flight& flight) {
  for (const Handle& request : flight.drawing) {
    if (!request || !request->reply.is_masked() || request->reply.has_ended()) continue;
    const std::vector<uint32_t> mask = request->reply.mask(choice_count_);
    if (!request->reply.has_ended()) runner_.set_mask(request->holding.sequence, mask);
  }
}

void Scheduler::queue_pass() {
  Flight flight{.is_guessing = is_guessing()};
  make_guesses();
  std::vector<Demand> demands;
  demands.reserve(running_.size());
  for (const Handle& request : running_) demands.push_back(demand_of(*request));
  std::vector<int64_t> lengths =
      plan_pass(demands, budget_for(demands, options_.step_tokens, !waiting_.empty()));

  std::vector<SequenceRun> runs;
  // The device hands on only the tokens of the pass before.
  bool needs_tokens = false;
  for (size_t i = 0; i < running_.size(); ++i) {
    Request& request = *running_[i];
    if (const int64_t past = request.holding.read_count; model().decoder().sees_pictures())
      lengths[i] = std::max<int64_t>(request.insets.uncut_end(past + lengths[i]) - past, 0);
    if (lengths[i] > 0) runs.push_back(begin_run(request, lengths[i]));
    const bool draws = lengths[i] > 0 && !runs.back().draws.empty();
    needs_tokens |= request.drawing_count > 0 && !draws;
    if (draws) ++request.drawing_count;
    if (lengths[i] > 0) flight.drawing.push_back(draws ? running_[i] : nullptr);
    flight.has_prompt |= lengths[i] > 2 + options_.speculate;
  }
  for (size_t i = 0; i < running_.size(); ++i) {
    if (lengths[i] > 0 && running_[i]->guesses.empty()) ledger_.end_run(running_[i]->holding);
  }
  if (runs.empty()) return collect();
  // While the host makes the masks, the device has the layers to work on.
  flight.results = runner_.run(runs, [&] {
    collect();
    set_masks(flight);
  });
  in_flight_.push_back(std::move(flight));
  ++step_count_;
  if (needs_tokens || std::ssize(in_flight_) > pace_.count()) collect(1);
}

/// Returns how many of its guesses held.
int64_t Scheduler::take_tokens(const Handle& request, size_t first_output,
                               std::span<const int32_t> tokens, const PassResults& results) {
  const std::vector<int32_t>& guesses = request->guesses;
  const int64_t held_count =
      std::ranges::mismatch(guesses, tokens.subspan(first_output)).in1 - guesses.begin();
  if (!guesses.empty()) ledger_.end_run(request->holding, std::ssize(guesses), held_count);
  guess_count_ += std::ssize(guesses);
  held_guess_count_ += held_count;
  for (size_t output = first_output;
       output <= first_output + held_count && !request->reply.has_ended(); ++output) {
    const auto logits = results.logits.find(output);
    extend(request, tokens[output],
           logits != results.logits.end() ? logits->second() : std::vector<float>{});
  }
  return held_count;
}

void Scheduler::collect(size_t kept_count) {
  const Stopwatch waiting;
  while (in_flight_.size() > kept_count) {
    const Flight flight = std::move(in_flight_.front());
    in_flight_.pop_front();
    take_results(flight);
  }
  pace_.add_wait(waiting.seconds());
}

void Scheduler::take_results(const Flight& flight) {
  const auto& [drawing, results, has_prompt, was_guessing] = flight;
  const std::vector<int32_t> tokens = results.tokens();
  const std::vector<int32_t> guesses = results.guesses ? results.guesses() : std::vector<int32_t>{};
  int64_t reply_count = 0;
  int64_t token_count = 0;
  for (size_t i = 0; i < drawing.size(); ++i) {
    const Handle& request = drawing[i];
    if (!request) continue;
    // One that has ended meanwhile counts none.
    request->drawing_count = std::max<int64_t>(request->drawing_count - 1, 0);
    const size_t first = results.first_outputs[i];
    const int64_t held_count = take_tokens(request, first, tokens, results);
    request->head_guess.reset();
    if (!guesses.empty() && takes_guesses(request->reply) && guesses[first + held_count] >= 0)
      request->head_guess = guesses[first + held_count];
    ++reply_count;
    token_count += 1 + held_count;
  }
  if (guesses_by_model() && !has_prompt && reply_count > 0 && was_guessing == is_guessing())
    payoff_.add_step(since_tokens_.seconds(), reply_count, token_count);
  since_tokens_.restart();
}

void Scheduler::extend(const Handle& handle, int32_t id, std::span<const float> logits) {
  Request& request = *handle;
  request.reply.add(id, logits.first(std::min<size_t>(logits.size(), choice_count_)));
  if (request.reply.has_ended()) return;
  std::vector<int32_t>& tokens = request.tokens;
  tokens.push_back(id);
  if (std::ssize(tokens) <= options_.context) return;
  if (!request.reply.options().context_shift || !request.insets.empty())
    return request.reply.end(StopReason::length);

  // What is kept is read anew, as every key depends on the tokens that are dropped. Models lean on
  // a begin token, so that stays.
  const bool keeps_first = options_.context > 2 && tokens[0] == model().config().begin_token;
  stop_running(request);
  tokens.erase(tokens.begin() + (keeps_first ? 1 : 0), tokens.end() - (options_.context + 1) / 2);
  std::erase(running_, handle);
  waiting_.push_front(handle);
}

}  // namespace ingot
