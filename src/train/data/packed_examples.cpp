#include <algorithm>
#include <map>
#include <utility>

#include "core/error.h"
#include "core/hash.h"
#include "ingot/examples.h"
#include "ingot/ops.h"
#include "train/data/epochs.h"
#include "train/data/held_out.h"

namespace ingot {
namespace {

using Examples = std::vector<Example>;

/// The last token is only ever a target.
int64_t places_of(const Example& example) { return std::ssize(example.ids) - 1; }

int64_t places_in(const Examples& item) {
  int64_t count = 0;
  for (const Example& example : item) count += places_of(example);
  return count;
}

/// Nothing after the last scored token can affect the loss. Returns whether anything is left.
bool trim(Example& example, size_t most) {
  size_t size = std::min(example.ids.size(), most);
  while (size > 1 && !example.is_scored[size - 1]) --size;
  example.ids.resize(size);
  example.is_scored.resize(size);
  // A scored token lies in no percept, so those that are left are whole.
  std::map<int32_t, int64_t> row_counts;
  std::erase_if(example.percepts, [&](const Percept& it) {
    return (row_counts[it.placeholder] += it.row_count) >
           std::ranges::count(example.ids, it.placeholder);
  });
  return size > 1;
}

/// Of a pair, each side has half a row, and what the other leaves of its own half.
bool trim_to_row(Examples& item, int64_t context) {
  const int64_t shorter = item.size() == 1 ? 0 : std::min(places_of(item[0]), places_of(item[1]));
  const int64_t room = std::max(context - shorter, context / 2);
  return std::ranges::all_of(item, [&](Example& example) { return trim(example, room + 1); });
}

/// The longest first, each into the fullest row that has room.
std::vector<Examples> pack(std::vector<Examples> items, int64_t context, bool has_pairs) {
  std::ranges::stable_sort(items, std::greater{}, places_in);
  std::vector<Examples> rows;
  std::multimap<int64_t, size_t> rows_by_room;
  for (Examples& item : items) {
    const int64_t places = places_in(item);
    auto fit = rows_by_room.lower_bound(places);
    if (fit == rows_by_room.end()) {
      fit = rows_by_room.emplace(context, rows.size());
      rows.emplace_back();
    }
    const auto [room, row] = *fit;
    rows_by_room.erase(fit);
    std::ranges::move(item, std::back_inserter(rows[row]));
    if (!has_pairs || std::ssize(rows[row]) < 2 * PackedExamples::max_pairs_in_row)
      rows_by_room.emplace(room - places, row);
  }
  return rows;
}

std::vector<Examples> as_items(Examples examples) {
  std::vector<Examples> items(examples.size());
  for (size_t i = 0; i < items.size(); ++i) items[i].push_back(std::move(examples[i]));
  return items;
}

std::vector<Examples> as_items(std::vector<Preference> pairs) {
  std::vector<Examples> items(pairs.size());
  for (size_t i = 0; i < items.size(); ++i) {
    items[i].push_back(std::move(pairs[i].chosen));
    items[i].push_back(std::move(pairs[i].rejected));
  }
  return items;
}

}  // namespace

PackedExamples::PackedExamples(std::string name, Examples examples, int64_t context,
                               bool holds_out_all)
    : name_(std::move(name)), context_(context) {
  take(as_items(std::move(examples)), {}, holds_out_all);
}

PackedExamples::PackedExamples(std::string name, Examples training, Examples validation,
                               int64_t context)
    : name_(std::move(name)), context_(context) {
  take(as_items(std::move(training)), as_items(std::move(validation)), false);
}

PackedExamples::PackedExamples(std::string name, std::vector<Preference> training,
                               std::vector<Preference> validation, int64_t context)
    : name_(std::move(name)), context_(context), has_pairs_(true) {
  take(as_items(std::move(training)), as_items(std::move(validation)), false);
}

std::vector<Examples> PackedExamples::trimmed(std::vector<Examples> items, int64_t least_count) {
  std::vector<Examples> usable;
  for (Examples& item : items) {
    for (Example& example : item) {
      if (example.is_scored.size() != example.ids.size() || !trim(example, example.ids.size()))
        fail("{}: an example needs a flag for each id, and a scored id after its first", name_);
      for (const Percept& it : example.percepts)
        percept_depth_ = std::max(percept_depth_, it.depth);
    }
    if (places_in(item) > context_) ++counts_.truncated;
    if (trim_to_row(item, context_)) usable.push_back(std::move(item));
  }
  const auto dropped = std::ssize(items) - std::ssize(usable);
  counts_.examples += std::ssize(items);
  counts_.dropped += dropped;
  if (std::ssize(usable) >= least_count) return usable;
  if (dropped > 0) {
    fail(
        "{}: in {} of {} examples, nothing to learn comes within {} tokens. Use a larger "
        "--context.",
        name_, dropped, items.size(), has_pairs_ ? context_ / 2 : context_);
  }
  if (least_count == 1) fail("{} has no examples", name_);
  fail("{} needs at least 2 examples, as one is held out. It has {}.", name_, usable.size());
}

void PackedExamples::take(std::vector<Examples> training, std::vector<Examples> validation,
                          bool holds_out_all) {
  if (context_ < 1) fail("a row must hold at least 1 token, not {}", context_);
  training = trimmed(std::move(training), holds_out_all || !validation.empty() ? 1 : 2);
  validation = holds_out_all        ? std::exchange(training, {})
               : validation.empty() ? take_held_out(training)
                                    : trimmed(std::move(validation), 1);
  counts_.held_out = std::ssize(validation);
  training_ = pack(std::move(training), context_, has_pairs_);
  validation_ = pack(std::move(validation), context_, has_pairs_);
  counts_.rows = std::ssize(training_);
}

int64_t PackedExamples::token_count(const std::vector<Row>& rows) {
  int64_t count = 0;
  for (const Row& row : rows) {
    for (const Example& example : row) count += std::ssize(example.ids);
  }
  return count;
}

void PackedExamples::require_context(int64_t context) const {
  if (context != context_) fail("{} was packed into rows of {}, not {}", name_, context_, context);
}

// Each place of padding is an example of its own, which costs attention the least.
void PackedExamples::append(const Row& row, Batch& batch) const {
  const size_t end = batch.inputs.size() + context_;
  for (const Example& example : row) {
    if (!example.percepts.empty()) batch.percepts[batch.inputs.size()] = example.percepts;
    for (int32_t i = 0; i < places_of(example); ++i) {
      batch.inputs.push_back(example.ids[i]);
      batch.targets.push_back(example.is_scored[i + 1] ? example.ids[i + 1] : ignored_target);
      batch.positions.push_back(i);
    }
  }
  batch.inputs.resize(end, 0);
  batch.targets.resize(end, ignored_target);
  batch.positions.resize(end, 0);
  if (!has_pairs_) return;
  for (size_t i = 0; i < row.size(); ++i) {
    batch.weights.insert(batch.weights.end(), places_of(row[i]), i % 2 == 0 ? 1 : -1);
    batch.pairs.resize(batch.weights.size(), static_cast<int32_t>(i / 2));
  }
  batch.weights.resize(end, 0);
  batch.pairs.resize(end, 0);
}

Batch PackedExamples::batch(uint64_t seed, int64_t step, int64_t row_count, int64_t context,
                            Share share) const {
  require_context(context);
  Batch batch;
  for (int64_t row = share.begin(row_count); row < share.end(row_count); ++row) {
    append(training_[item_in_epochs(step * row_count + row, counts_.rows, seed)], batch);
  }
  return batch;
}

ScoredRows PackedExamples::validation_rows(int64_t context) const {
  require_context(context);
  return {.count = std::ssize(validation_),
          .token_count = std::ssize(validation_) * context,
          .append = [this](int64_t row, Batch& batch) { append(validation_[row], batch); }};
}

std::vector<int32_t> PackedExamples::sample() const {
  std::vector<int32_t> ids;
  for (const auto* rows : {&training_, &validation_}) {
    for (const Row& row : *rows) {
      for (const Example& example : row)
        ids.insert(ids.end(), example.ids.begin(), example.ids.end());
    }
  }
  return ids;
}

uint64_t PackedExamples::fingerprint() const {
  std::vector<uint64_t> hashes;
  for (const auto* rows : {&training_, &validation_}) {
    for (const Row& row : *rows) {
      Batch batch;
      append(row, batch);
      for (const auto* part : {&batch.inputs, &batch.targets, &batch.positions}) {
        hashes.push_back(stable_hash(std::as_bytes(std::span(*part))));
      }
      for (const auto& [place, percepts] : batch.percepts) {
        for (const Percept& it : percepts)
          hashes.push_back(stable_hash(std::as_bytes(std::span(it.hash))));
      }
    }
  }
  return stable_hash(std::as_bytes(std::span(hashes)));
}

}  // namespace ingot
