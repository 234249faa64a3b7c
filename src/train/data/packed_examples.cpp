#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/hash.h"
#include "ingot/examples.h"
#include "ingot/ops.h"
#include "train/data/epochs.h"

namespace ingot {
namespace {

// Enough to compare two models by. More would only be lost to training.
constexpr int64_t max_held_out = 1000;

/// The last token is only ever a target.
int64_t places_of(const Example& example) { return std::ssize(example.ids) - 1; }

/// Nothing after the last scored token can affect the loss. Returns whether anything is left.
bool trim(Example& example, size_t most) {
  size_t size = std::min(example.ids.size(), most);
  while (size > 1 && !example.is_scored[size - 1]) --size;
  example.ids.resize(size);
  example.is_scored.resize(size);
  return size > 1;
}

/// The longest first, each into the fullest row that has room.
std::vector<std::vector<Example>> pack(std::vector<Example> examples, int64_t context) {
  std::ranges::stable_sort(examples, std::greater{}, places_of);
  std::vector<std::vector<Example>> rows;
  std::multimap<int64_t, size_t> rows_by_room;
  for (Example& example : examples) {
    auto fit = rows_by_room.lower_bound(places_of(example));
    if (fit == rows_by_room.end()) {
      fit = rows_by_room.emplace(context, rows.size());
      rows.emplace_back();
    }
    const auto [room, row] = *fit;
    rows_by_room.erase(fit);
    rows_by_room.emplace(room - places_of(example), row);
    rows[row].push_back(std::move(example));
  }
  return rows;
}

}  // namespace

PackedExamples::PackedExamples(std::string name, std::vector<Example> examples, int64_t context,
                               bool holds_out_all)
    : name_(std::move(name)), context_(context), counts_{.examples = std::ssize(examples)} {
  if (context < 1) fail("a row must hold at least 1 token, not {}", context);
  std::vector<Example> usable;
  for (Example& example : examples) {
    if (example.is_scored.size() != example.ids.size() || !trim(example, example.ids.size())) {
      fail("{}: an example needs a flag for each id, and a scored id after its first", name_);
    }
    if (places_of(example) > context) ++counts_.truncated;
    if (trim(example, context + 1)) usable.push_back(std::move(example));
  }
  const auto count = std::ssize(usable);
  counts_.dropped = counts_.examples - count;
  const int64_t least = holds_out_all ? 1 : 2;
  if (count < least && counts_.dropped > 0) {
    fail(
        "{}: in {} of {} examples, nothing to learn comes within {} tokens. Use a larger "
        "--context.",
        name_, counts_.dropped, counts_.examples, context);
  }
  if (count == 0 && holds_out_all) fail("{} has no examples", name_);
  if (count < least)
    fail("{} needs at least 2 examples, as one is held out. It has {}.", name_, count);

  counts_.held_out = holds_out_all ? count : std::clamp<int64_t>(count / 10, 1, max_held_out);
  std::vector<Example> kept;
  std::vector<Example> held_out;
  for (int64_t i = 0; i < count; ++i) {
    const bool is_due = (i + 1) * counts_.held_out / count > std::ssize(held_out);
    (is_due ? held_out : kept).push_back(std::move(usable[i]));
  }
  training_ = pack(std::move(kept), context);
  validation_ = pack(std::move(held_out), context);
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
    for (int32_t i = 0; i < places_of(example); ++i) {
      batch.inputs.push_back(example.ids[i]);
      batch.targets.push_back(example.is_scored[i + 1] ? example.ids[i + 1] : ignored_target);
      batch.positions.push_back(i);
    }
  }
  batch.inputs.resize(end, 0);
  batch.targets.resize(end, ignored_target);
  batch.positions.resize(end, 0);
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
    }
  }
  return stable_hash(std::as_bytes(std::span(hashes)));
}

}  // namespace ingot
