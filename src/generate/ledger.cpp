#include "generate/ledger.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

namespace ingot {
namespace {

size_t pages_for(int64_t length) { return (length + page_length - 1) / page_length; }

/// The last token is read in any case, for its logits.
int64_t last_boundary(Ledger::Tokens tokens) {
  return std::max<int64_t>(std::ssize(tokens) - 1, 0) / page_length * page_length;
}

}  // namespace

Ledger::Ledger(const StateLayout& layout, int64_t sequence_count)
    : layout_(layout), free_sequences_(sequence_count) {
  for (const StateLayout::Pool& pool : layout.pools) pools_.emplace_back(pool.page_count);
  if (layout.slot_count > 0) slots_.emplace(layout.slot_count);
  std::iota(free_sequences_.rbegin(), free_sequences_.rend(), 0);
}

void Ledger::forget() {
  for (Pages& pool : pools_) pool.forget_idle();
  if (slots_) slots_->forget_idle();
}

size_t Ledger::missing_pages(const Holding& holding, int64_t length) {
  return pages_for(length) - std::min(pages_for(length), holding.tables.front().pages.size());
}

void Ledger::reserve(Holding& holding, int64_t length) {
  while (missing_pages(holding, length) > 0)
    holding.tables.front().pages.push_back(pools_.front().take());
}

size_t Ledger::first_needed_page(size_t pool, int64_t read_count) const {
  const int64_t window = layout_.pools[pool].window;
  return window > 0 ? std::max<int64_t>(read_count + 1 - window, 0) / page_length : 0;
}

bool Ledger::can_resume(std::span<const Pages::Key> keys) const {
  if (slots_ && !slots_->find(keys.back())) return false;
  for (size_t pool = 1; pool < pools_.size(); ++pool) {
    for (const Pages::Key& key :
         keys.subspan(first_needed_page(pool, std::ssize(keys) * page_length))) {
      if (!pools_[pool].find(key)) return false;
    }
  }
  return true;
}

std::vector<Pages::Key> Ledger::known_keys(Tokens tokens, int32_t adapter) const {
  std::vector<Pages::Key> keys;
  for (Pages::Prefix prefix = Pages::start_of(adapter);
       std::ssize(keys) * page_length < last_boundary(tokens);) {
    const Pages::Key key = Pages::key_of(prefix, tokens.subspan(keys.size() * page_length));
    const std::optional<Pages::Prefix> next = pools_.front().find(key);
    if (!next) break;
    keys.push_back(key);
    prefix = *next;
  }
  return keys;
}

std::vector<Pages::Key> Ledger::remembered(Tokens tokens, int32_t adapter) const {
  std::vector<Pages::Key> keys = known_keys(tokens, adapter);
  while (!keys.empty() && !can_resume(keys)) keys.pop_back();
  return keys;
}

std::optional<Holding> Ledger::start(Tokens tokens, int64_t length, size_t spare_pages,
                                     int32_t adapter) {
  if (free_sequences_.empty()) return std::nullopt;
  std::vector<Pages::Key> keys = known_keys(tokens, adapter);
  // Where this prompt parts from an earlier one, a third may part too.
  const int64_t parting = std::ssize(keys) * page_length;
  while (!keys.empty() && !can_resume(keys)) keys.pop_back();

  Holding holding{.sequence = free_sequences_.back(),
                  .adapter = adapter,
                  .tables = std::vector<Holding::Table>(pools_.size()),
                  .read_count = std::ssize(keys) * page_length,
                  .published_count = keys.size(),
                  .prefix = Pages::start_of(adapter)};
  free_sequences_.pop_back();
  for (size_t pool = 0; pool < pools_.size(); ++pool) {
    Holding::Table& table = holding.tables[pool];
    table.sent_count = table.first_held = first_needed_page(pool, holding.read_count);
    table.pages.resize(table.first_held);
    for (const Pages::Key& key : std::span(keys).subspan(table.first_held))
      table.pages.push_back(pools_[pool].reuse(key));
  }
  if (!keys.empty()) {
    holding.prefix = *pools_.front().find(keys.back());
    if (slots_) holding.source = slots_->reuse(keys.back());
  }
  if (missing_pages(holding, length) + spare_pages > available_pages() ||
      (slots_ && slots_->available() == 0)) {
    stop(holding, {});
    return std::nullopt;
  }
  reserve(holding, length);
  if (slots_) holding.own = slots_->take();
  holding.stops = {parting, last_boundary(tokens)};
  return holding;
}

void Ledger::skip_to(Holding& holding, int64_t read_count) {
  holding.read_count = read_count;
  for (size_t pool = 1; pool < pools_.size(); ++pool) {
    Holding::Table& table = holding.tables[pool];
    const size_t first = first_needed_page(pool, read_count);
    while (table.first_held < std::min(first, table.pages.size()))
      pools_[pool].release(table.pages[table.first_held++]);
    table.sent_count = table.first_held = first;
    table.pages.resize(std::max(table.pages.size(), first));
    while (table.pages.size() < pages_for(read_count)) table.pages.push_back(pools_[pool].take());
  }
  if (holding.source != 0) slots_->release(holding.source);
  holding.source = holding.own;
}

void Ledger::settle(Holding& holding, Tokens tokens) {
  const size_t full_count = std::min<size_t>(holding.read_count, tokens.size()) / page_length;
  for (size_t& page = holding.published_count; page < full_count; ++page) {
    holding.last_key = Pages::key_of(holding.prefix, tokens.subspan(page * page_length));
    holding.prefix = pools_.front().publish(holding.last_key, holding.tables.front().pages[page]);
    for (size_t pool = 1; pool < pools_.size(); ++pool) {
      const Holding::Table& table = holding.tables[pool];
      if (page >= table.first_held) pools_[pool].publish(holding.last_key, table.pages[page]);
    }
    if (slots_ && holding.source == holding.own &&
        std::cmp_equal((page + 1) * page_length, holding.read_count)) {
      take_snapshot(holding);
    }
  }
  for (size_t pool = 1; pool < pools_.size(); ++pool) {
    Holding::Table& table = holding.tables[pool];
    while (table.first_held < first_needed_page(pool, holding.read_count))
      pools_[pool].release(table.pages[table.first_held++]);
  }
}

// It costs no copy: the next run reads the snapshot, and writes another slot.
void Ledger::take_snapshot(Holding& holding) {
  if (holding.passing_snapshot)
    slots_->forget(*std::exchange(holding.passing_snapshot, std::nullopt));
  if (slots_->find(holding.last_key) || !make_undoable(holding)) return;
  slots_->publish(holding.last_key, holding.source);
  if (std::ranges::count(holding.stops, holding.read_count) == 0)
    holding.passing_snapshot = holding.last_key;
}

int64_t Ledger::room_before_stop(const Holding& holding) {
  if (holding.own == 0) return INT64_MAX;
  const auto next = std::ranges::upper_bound(holding.stops, holding.read_count);
  return next != holding.stops.end() ? *next - holding.read_count : INT64_MAX;
}

bool Ledger::make_undoable(Holding& holding) {
  if (!slots_ || holding.source != holding.own) return true;
  if (slots_->available() == 0) return false;
  holding.own = slots_->take();
  return true;
}

SequenceRun Ledger::begin_run(Holding& holding, std::vector<int32_t> ids, int64_t guess_count) {
  SequenceRun run{.sequence = holding.sequence,
                  .past = holding.read_count,
                  .ids = std::move(ids),
                  .source = holding.source,
                  .destination = holding.own,
                  .adapter = holding.adapter};
  const int64_t end = run.past + std::ssize(run.ids);
  for (size_t pool = 0; pool < pools_.size(); ++pool) {
    Holding::Table& table = holding.tables[pool];
    while (table.pages.size() < pages_for(end)) table.pages.push_back(pools_[pool].take());
    const size_t first = std::exchange(table.sent_count, table.pages.size());
    if (first == table.pages.size()) continue;
    run.new_pages.push_back(
        {pool, first, {table.pages.begin() + static_cast<ptrdiff_t>(first), table.pages.end()}});
  }
  holding.read_count = end - guess_count;
  return run;
}

SequenceRun Ledger::try_token(Holding& holding, int32_t id, int64_t ahead) {
  holding.read_count += ahead;
  SequenceRun run = begin_run(holding, {id}, ahead + 1);
  if (ahead > 0) run.source = run.destination;
  return run;
}

void Ledger::end_run(Holding& holding, int64_t guess_count, int64_t held_count) {
  // The state has taken in a wrong guess, so the run's own token has to be read again too.
  if (slots_ && held_count < guess_count) {
    --holding.read_count;
    return;
  }
  holding.read_count += held_count;
  if (holding.source != holding.own && holding.source != 0) slots_->release(holding.source);
  holding.source = holding.own;
}

void Ledger::stop(Holding& holding, Tokens tokens) {
  if (holding.sequence < 0) return;
  settle(holding, tokens);
  // The last page goes first, so that a prefix is forgotten from its end.
  for (size_t pool = 0; pool < pools_.size(); ++pool) {
    const Holding::Table& table = holding.tables[pool];
    for (const int32_t page :
         std::span(table.pages).subspan(table.first_held) | std::views::reverse)
      pools_[pool].release(page);
  }
  if (holding.own != 0) slots_->release(holding.own);
  if (holding.source != 0 && holding.source != holding.own) slots_->release(holding.source);
  free_sequences_.push_back(holding.sequence);
  holding = {};
}

}  // namespace ingot
