#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/hash.h"
#include "formats/file.h"
#include "ingot/data.h"

namespace ingot {
namespace {

template <typename Value>
void append(std::vector<Value>& all, const std::vector<Value>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

int64_t part_of(int64_t count, double share) {
  return static_cast<int64_t>(static_cast<double>(count) * share);
}

}  // namespace

MixedData::MixedData(std::vector<Source> sources) : sources_(std::move(sources)) {
  if (sources_.empty()) fail("a mix needs at least one source");
  double total = 0;
  for (const auto& [data, weight] : sources_) {
    if (!std::isfinite(weight) || weight <= 0)
      fail("a weight in a mix must be above 0, not {}", weight);
    total += weight;
  }
  for (Source& source : sources_) source.weight /= total;
}

bool MixedData::is_packed() const {
  return std::ranges::any_of(sources_, &TrainingData::is_packed, &Source::data);
}

int64_t MixedData::training_token_count() const {
  int64_t count = 0;
  for (const Source& it : sources_) count += it.data->training_token_count();
  return count;
}

int64_t MixedData::validation_token_count() const {
  int64_t count = 0;
  for (const Source& it : sources_) count += it.data->validation_token_count();
  return count;
}

void MixedData::require_context(int64_t context) const {
  for (const Source& it : sources_) it.data->require_context(context);
}

// Each source in turn takes evenly spaced rows of those that the earlier ones leave.
std::pair<size_t, int64_t> MixedData::locate(int64_t row) const {
  double rest = 1;
  for (size_t i = 0; i + 1 < sources_.size(); rest -= sources_[i++].weight) {
    const double share = std::min(sources_[i].weight / rest, 1.0);
    const int64_t taken = part_of(row, share);
    if (part_of(row + 1, share) > taken) return {i, taken};
    row -= taken;
  }
  return {sources_.size() - 1, row};
}

/// Among packed examples, a row of a text is one example.
void MixedData::fill_positions(Batch& batch, int64_t context) const {
  if (!is_packed()) return;
  while (batch.positions.size() < batch.inputs.size())
    batch.positions.push_back(static_cast<int32_t>(std::ssize(batch.positions) % context));
}

int64_t MixedData::percept_depth() const {
  int64_t depth = 0;
  for (const Source& it : sources_) depth = std::max(depth, it.data->percept_depth());
  return depth;
}

Batch MixedData::batch(uint64_t seed, int64_t step, int64_t row_count, int64_t context,
                       Share share) const {
  Batch all;
  for (int64_t row = share.begin(row_count); row < share.end(row_count); ++row) {
    const auto [source, number] = locate(step * row_count + row);
    const Batch own = sources_[source].data->batch(seed + source, number, 1, context);
    for (const auto& [place, percepts] : own.percepts)
      all.percepts[all.inputs.size() + place] = percepts;
    append(all.inputs, own.inputs);
    append(all.targets, own.targets);
    append(all.positions, own.positions);
    append(all.weights, own.weights);
    append(all.pairs, own.pairs);
    fill_positions(all, context);
  }
  return all;
}

// Each source has one stretch, since an evaluation that takes every nth row could miss a source
// whose rows took turns with the others.
ScoredRows MixedData::validation_rows(int64_t context) const {
  std::vector<ScoredRows> parts;
  int64_t total = 0;
  for (const Source& it : sources_)
    total += parts.emplace_back(it.data->validation_rows(context)).count;
  std::vector<int64_t> counts;
  int64_t count = 0;
  for (const Source& it : sources_)
    count += counts.emplace_back(std::max<int64_t>(part_of(total, it.weight), 1));
  const auto append_row = [=, this](int64_t row, Batch& batch) {
    size_t source = 0;
    while (row >= counts[source]) row -= counts[source++];
    parts[source].append(row * parts[source].count / counts[source], batch);
    fill_positions(batch, context);
  };
  return {count, count * context, append_row};
}

std::vector<int32_t> MixedData::sample() const {
  std::vector<int32_t> ids;
  for (const Source& it : sources_) append(ids, it.data->sample());
  return ids;
}

uint64_t MixedData::fingerprint() const {
  std::string text;
  for (const auto& [data, weight] : sources_)
    text += fmt::format("{} {},", data->fingerprint(), weight);
  return stable_hash(bytes_of(text));
}

}  // namespace ingot
