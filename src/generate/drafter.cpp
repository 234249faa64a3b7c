#include "generate/drafter.h"

#include <algorithm>

#include "generate/state_memory.h"

namespace ingot {
namespace {

int64_t unread_count(const Drafter::Wish& wish) {
  return std::ssize(wish.tokens) - wish.holding.read_count;
}

}  // namespace

Runner::Options Drafter::options_for(const Model& draft, Runner::Options options) {
  options.sizes.context = std::min(options.sizes.context, draft.config().context);
  options.sizes.page_count = std::min(options.sizes.page_count, most_pages(draft, options.cache));
  options.choice_count = std::min(options.choice_count, draft.config().vocabulary_size);
  return options;
}

Drafter::Drafter(const Model& draft, const Runner::Options& options)
    : options_(options_for(draft, options)),
      runner_(draft, options_),
      ledger_(runner_.layout(), options_.sizes.sequence_count) {}

bool Drafter::make_room(const Wish& wish) {
  Holding& holding = wish.holding;
  const int64_t length = std::ssize(wish.tokens) + wish.count - 1;
  if (holding.sequence < 0 && length <= options_.sizes.context)
    holding = ledger_.start(wish.tokens, length, 0).value_or(Holding{});
  if (holding.sequence < 0) return false;
  ledger_.settle(holding, wish.tokens);
  if (length > options_.sizes.context ||
      Ledger::missing_pages(holding, length) > ledger_.available_pages()) {
    ledger_.stop(holding, wish.tokens);
    return false;
  }
  ledger_.reserve(holding, length);
  return unread_count(wish) > 0;
}

SequenceRun Drafter::read(const Wish& wish, int64_t count) {
  std::vector<int32_t> ids;
  // The larger model's vocabulary may have more padding.
  const auto last = static_cast<int32_t>(runner_.model().config().vocabulary_size - 1);
  for (const int32_t id : wish.tokens.subspan(wish.holding.read_count, count))
    ids.push_back(std::min(id, last));
  return ledger_.begin_run(wish.holding, std::move(ids));
}

/// Until all that is left fits the pass that draws.
void Drafter::catch_up(std::span<const Wish* const> wishes) {
  const int64_t share = options_.max_draws / options_.sizes.sequence_count;
  while (true) {
    std::vector<SequenceRun> runs;
    std::vector<const Wish*> readers;
    int64_t budget = options_.sizes.step_rows;
    for (const Wish* wish : wishes) {
      if (unread_count(*wish) <= share || budget == 0) continue;
      runs.push_back(read(*wish, std::min(unread_count(*wish) - 1, budget)));
      budget -= std::ssize(runs.back().ids);
      readers.push_back(wish);
    }
    if (runs.empty()) return;
    for (const Wish* wish : readers) ledger_.end_run(wish->holding);
    runner_.run(runs).tokens();
    for (const Wish* wish : readers) ledger_.settle(wish->holding, wish->tokens);
  }
}

// Only real tokens count as read, so the guesses that hold are read again with the next one.
void Drafter::guess(std::span<const Wish> wishes) {
  std::vector<const Wish*> active;
  for (const Wish& wish : wishes) {
    if (wish.count > 0 && make_room(wish)) active.push_back(&wish);
  }
  catch_up(active);

  std::vector<std::pair<std::vector<const Wish*>, PassResults>> passes;
  for (int64_t ahead = 0; !active.empty(); ++ahead) {
    std::vector<SequenceRun> runs;
    for (const Wish* wish : active) {
      runs.push_back(ahead == 0
                         ? read(*wish, unread_count(*wish))
                         : ledger_.try_token(wish->holding, SequenceRun::drawn_token, ahead - 1));
      runs.back().draws = {wish->reply.draw(runs.back().sequence, ahead)};
      runs.back().draws[0].is_masked = 0;  // A guess that is not allowed is only a wrong one.
    }
    if (ahead == 0) {
      for (const Wish* wish : active) ledger_.end_run(wish->holding);
    }
    passes.emplace_back(active, runner_.run(runs));
    std::erase_if(active, [&](const Wish* wish) {
      return ahead + 1 == wish->count || !ledger_.make_undoable(wish->holding);
    });
  }
  for (const auto& [drawing, results] : passes) {
    const std::vector<int32_t> tokens = results.tokens();
    // Logits that are not finite give no token, and any guess is as good then.
    for (size_t i = 0; i < drawing.size(); ++i)
      drawing[i]->guesses.push_back(std::max(tokens[results.first_outputs[i]], 0));
  }
}

}  // namespace ingot
