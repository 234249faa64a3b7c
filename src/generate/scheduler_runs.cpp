// The runs of each pass, and what becomes of their tokens.

#include <algorithm>
#include <utility>

#include "generate/guess.h"
#include "generate/scheduler.h"

namespace ingot {

Demand Scheduler::demand_of(Request& request) {
  Reply& reply = request.reply;
  const int64_t room = std::min(reply.room() - 1, options_.context - std::ssize(request.tokens));
  request.guesses.clear();
  if (request.is_drawing) return {.token_count = room > 0 ? 1 : 0, .is_reply = true};
  if (request.unread_count() > 1) {
    return {.token_count = request.unread_count(),
            .room = Ledger::room_before_stop(request.holding)};
  }
  // Penalties and masks follow the tokens that were drawn, and know nothing of guesses.
  if (options_.speculate > 0 && !reply.is_penalised() && !reply.options().grammar) {
    const auto guesses = guess_continuation(request.tokens, std::min(options_.speculate, room));
    if (!guesses.empty() && ledger_.make_undoable(request.holding)) {
      request.guesses.assign(guesses.begin(), guesses.end());
    }
  }
  return {.token_count = 1 + std::ssize(request.guesses), .is_reply = true};
}

SequenceRun Scheduler::begin_run(Request& request, int64_t length) {
  const bool is_fed = request.is_drawing;
  const auto guess_count = std::ssize(request.guesses);
  std::vector<int32_t> ids{SequenceRun::drawn_token};
  if (!is_fed) {
    const auto first = request.tokens.begin() + request.holding.read_count;
    ids.assign(first, first + length - guess_count);
    ids.insert(ids.end(), request.guesses.begin(), request.guesses.end());
  }
  SequenceRun run = ledger_.begin_run(request.holding, std::move(ids), guess_count);
  if (request.unread_count() > 0) return run;

  Reply& reply = request.reply;
  if (reply.options().grammar) {
    const std::vector<uint32_t> mask = reply.mask(choice_count_);
    if (reply.has_ended()) return run;
    runner_.set_mask(run.sequence, mask);
  }
  for (int64_t ahead = 0; ahead <= guess_count; ++ahead)
    run.draws.push_back(reply.draw(run.sequence, ahead + (is_fed ? 1 : 0)));
  run.wants_logits = reply.options().log_probabilities.has_value();
  return run;
}

std::optional<Scheduler::Flight> Scheduler::queue_pass() {
  std::vector<Demand> demands;
  demands.reserve(running_.size());
  for (const Handle& request : running_) demands.push_back(demand_of(*request));
  const std::vector<int64_t> lengths = plan_pass(demands, options_.step_tokens);

  std::vector<SequenceRun> runs;
  Flight flight;
  for (size_t i = 0; i < running_.size(); ++i) {
    Request& request = *running_[i];
    if (lengths[i] > 0) runs.push_back(begin_run(request, lengths[i]));
    request.is_drawing = lengths[i] > 0 && !runs.back().draws.empty();
    if (lengths[i] > 0) flight.drawing.push_back(request.is_drawing ? running_[i] : nullptr);
  }
  if (runs.empty()) return std::nullopt;
  for (size_t i = 0; i < running_.size(); ++i) {
    if (lengths[i] > 0 && running_[i]->guesses.empty()) ledger_.end_run(running_[i]->holding);
  }
  flight.results = runner_.run(runs);
  ++step_count_;
  return flight;
}

void Scheduler::collect(std::optional<Flight>& flight) {
  if (!flight) return;
  const bool is_latest = &flight == &in_flight_;
  const auto [drawing, results] = *std::exchange(flight, std::nullopt);
  const std::vector<int32_t> tokens = results.tokens();
  for (size_t i = 0; i < drawing.size(); ++i) {
    const Handle& request = drawing[i];
    if (!request) continue;
    if (is_latest) request->is_drawing = false;
    const size_t first = results.first_outputs[i];
    const std::vector<int32_t>& guesses = request->guesses;
    const int64_t held_count =
        std::ranges::mismatch(guesses, std::span(tokens).subspan(first)).in1 - guesses.begin();
    if (!guesses.empty()) ledger_.end_run(request->holding, std::ssize(guesses), held_count);
    for (size_t output = first; output <= first + held_count && !request->reply.has_ended();
         ++output) {
      const auto logits = results.logits.find(output);
      extend(request, tokens[output],
             logits != results.logits.end() ? logits->second() : std::vector<float>{});
    }
  }
}

void Scheduler::extend(const Handle& handle, int32_t id, std::span<const float> logits) {
  Request& request = *handle;
  request.reply.add(id, logits.first(std::min<size_t>(logits.size(), choice_count_)));
  if (request.reply.has_ended()) return;
  std::vector<int32_t>& tokens = request.tokens;
  tokens.push_back(id);
  if (std::ssize(tokens) <= options_.context) return;
  if (!request.reply.options().context_shift) return request.reply.end(StopReason::length);

  // What is kept is read anew, as every key depends on the tokens that are dropped. Models lean on
  // a begin token, so that stays.
  const bool keeps_first = options_.context > 2 && tokens[0] == model().config().begin_token;
  stop_running(request);
  tokens.erase(tokens.begin() + (keeps_first ? 1 : 0), tokens.end() - (options_.context + 1) / 2);
  std::erase(running_, handle);
  waiting_.push_front(handle);
}

}  // namespace ingot
