#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/hash.h"
#include "core/philox.h"
#include "ingot/data.h"
#include "ingot/ops.h"
#include "train/data/epochs.h"
#include "train/data/held_out.h"

namespace ingot {
namespace {

// Dropout draws from the same seed; this last word of the counter keeps them apart.
constexpr uint32_t batch_stream = 0xDA7A5EED;

// More notices a smaller change to the data, and costs more reads from a cold disk at the start.
constexpr int64_t sample_stretch_count = 256;
constexpr int64_t sample_stretch_length = 4096;

uint64_t random_below(uint64_t count, uint64_t seed, int64_t step, int64_t row) {
  const PhiloxWords words =
      philox(seed, {low_word(step), high_word(step), low_word(row), batch_stream});
  return (uint64_t{words[0]} << 32 | words[1]) % count;
}

void append_sample(const Tokens& tokens, bool is_in_memory, std::vector<int32_t>& ids) {
  const bool whole = is_in_memory || tokens.size() <= sample_stretch_count * sample_stretch_length;
  const int64_t length = whole ? tokens.size() : sample_stretch_length;
  for (int64_t index = 0; index < (whole ? 1 : sample_stretch_count); ++index) {
    const int64_t start = (tokens.size() - length) * index / (sample_stretch_count - 1);
    const std::vector<int32_t> stretch = tokens.read(start, length);
    ids.insert(ids.end(), stretch.begin(), stretch.end());
  }
}

}  // namespace

ScoredRows windows_of(const Tokens& ids, int64_t context) {
  if (ids.size() < 2) fail("evaluation needs at least 2 tokens, and the text has {}", ids.size());
  const int64_t target_count = ids.size() - 1;
  const auto append = [=](int64_t row, Batch& batch) {
    const int64_t start = row * context;
    const auto window = ids.read(start, std::min(context, target_count - start) + 1);
    const size_t end = batch.inputs.size() + context;
    batch.inputs.insert(batch.inputs.end(), window.begin(), window.end() - 1);
    batch.targets.insert(batch.targets.end(), window.begin() + 1, window.end());
    batch.inputs.resize(end, 0);
    batch.targets.resize(end, ignored_target);
  };
  return {(target_count + context - 1) / context, target_count, append};
}

TextData::TextData(std::string name, std::vector<int32_t> ids)
    : name_(std::move(name)), is_in_memory_(true) {
  const Tokens all(std::move(ids));
  std::tie(training_, validation_) = hold_out(all, tenth_of(all.size()));
}

TextData::TextData(std::string name, Tokens training, Tokens validation, Order order)
    : name_(std::move(name)),
      training_(std::move(training)),
      validation_(std::move(validation)),
      order_(order) {}

void TextData::require_context(int64_t context) const {
  if (training_.size() > context) return;
  const int64_t total = training_.size() + validation_.size();
  const std::string held_out =
      validation_.size() == tenth_of(total) ? "a tenth" : std::to_string(validation_.size());
  const std::string kept =
      total > context ? fmt::format(", {} after holding out {}", training_.size(), held_out) : "";
  fail(
      "{} has {} tokens{}; a context of {} needs at least {}. Use more text or a smaller "
      "--context.",
      name_, total, kept, context, context + 1);
}

Batch TextData::batch(uint64_t seed, int64_t step, int64_t row_count, int64_t context,
                      Share share) const {
  require_context(context);
  const auto start_of = [&](int64_t row) -> uint64_t {
    if (order_ == Order::random) return random_below(training_.size() - context, seed, step, row);
    const int64_t window_count = (training_.size() - 1) / context;
    return context * item_in_epochs(step * row_count + row, window_count, seed);
  };

  const int64_t first_row = share.begin(row_count);
  const int64_t end_row = share.end(row_count);
  Batch batch;
  batch.inputs.reserve((end_row - first_row) * context);
  batch.targets.reserve((end_row - first_row) * context);
  for (int64_t row = first_row; row < end_row; ++row) {
    const std::vector<int32_t> window = training_.read(start_of(row), context + 1);
    batch.inputs.insert(batch.inputs.end(), window.begin(), window.end() - 1);
    batch.targets.insert(batch.targets.end(), window.begin() + 1, window.end());
  }
  return batch;
}

std::vector<int32_t> TextData::sample() const {
  std::vector<int32_t> ids;
  append_sample(training_, is_in_memory_, ids);
  append_sample(validation_, is_in_memory_, ids);
  return ids;
}

uint64_t TextData::fingerprint() const {
  const std::vector<int32_t> ids = sample();
  return stable_hash(std::as_bytes(std::span(ids)));
}

}  // namespace ingot
