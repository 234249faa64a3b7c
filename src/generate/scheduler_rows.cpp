// The rows of each step, and what becomes of their tokens.

#include <algorithm>

#include "generate/guess.h"
#include "generate/scheduler.h"

namespace ingot {

// One chunk in each step, so that the other replies keep moving.
void Scheduler::read_long_prompt() {
  for (const Handle& request : running_) {
    if (request->unread_count() <= max_prompt_rows_) continue;
    const auto ids = std::span(request->tokens).subspan(request->read_count);
    request->read_count +=
        stepper_.read(request->sequence, request->read_count, ids.first(ids.size() - 1));
    return publish_pages(*request);
  }
}

void Scheduler::add_rows(const Handle& handle, std::vector<Row>& rows, Flight& flight) {
  Request& request = *handle;
  const Reply& reply = request.reply;
  const auto add = [&](int32_t id, size_t position) {
    rows.push_back(
        {.id = id, .position = static_cast<int32_t>(position), .sequence = request.sequence});
  };
  const auto draw = [&](int64_t ahead) {
    rows.back().draw = reply.draw(request.sequence, ahead);
    rows.back().wants_logits = reply.options().log_probabilities.has_value();
  };
  const int64_t room = std::min(reply.room() - 1, options_.context - std::ssize(request.tokens));

  const int32_t earlier_row = std::exchange(request.drawing_row, -1);
  if (earlier_row >= 0) {
    if (room == 0) return;
    add(-1 - earlier_row, request.read_count++);
  } else {
    if (request.unread_count() > max_prompt_rows_ || rows.size() == max_rows_) return;
    for (; request.unread_count() > 0; ++request.read_count) {
      if (rows.size() == max_rows_) return;
      add(request.tokens[request.read_count], request.read_count);
    }
  }
  draw(earlier_row >= 0 ? 1 : 0);
  request.drawing_row = static_cast<int32_t>(rows.size() - 1);
  Drawing& drawing = flight.drawings.emplace_back(Drawing{handle, rows.size() - 1});

  // A penalty depends on the tokens before, which a guess does not count.
  if (options_.speculate == 0 || reply.is_penalised()) return;
  const auto most = static_cast<size_t>(std::min(options_.speculate, room));
  for (const int32_t id :
       guess_continuation(request.tokens, std::min(most, max_rows_ - rows.size()))) {
    add(id, request.read_count + drawing.guesses.size());
    drawing.guesses.push_back(id);
    draw(std::ssize(drawing.guesses));
  }
}

std::optional<Scheduler::Flight> Scheduler::queue_step() {
  // Replies under way come first, as there is always room for them and their tokens cannot wait.
  std::vector<Handle> order = running_;
  std::ranges::stable_partition(order, [](const Handle& it) { return it->unread_count() <= 1; });
  std::vector<Row> rows;
  Flight flight;
  for (const Handle& request : order) add_rows(request, rows, flight);
  if (rows.empty()) return std::nullopt;
  flight.results = stepper_.step(rows);
  ++step_count_;
  for (const Handle& request : order) publish_pages(*request);
  return flight;
}

void Scheduler::collect(std::optional<Flight>& flight) {
  if (!flight) return;
  const bool is_latest = &flight == &in_flight_;
  const auto [drawings, results] = *std::exchange(flight, std::nullopt);
  const std::vector<int32_t> tokens = results.tokens();
  for (const auto& [request, first_row, guesses] : drawings) {
    if (is_latest) request->drawing_row = -1;
    for (size_t i = 0; !request->reply.has_ended(); ++i) {
      const auto logits = results.logits.find(first_row + i);
      const int32_t id = tokens[first_row + i];
      extend(request, id, logits != results.logits.end() ? logits->second() : std::vector<float>{});
      if (i == guesses.size() || id != guesses[i]) break;
      ++request->read_count;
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
  tokens.erase(tokens.begin() + (keeps_first ? 1 : 0), tokens.end() - (options_.context + 1) / 2);
  stop_running(request);
  std::erase(running_, handle);
  waiting_.push_front(handle);
}

}  // namespace ingot
