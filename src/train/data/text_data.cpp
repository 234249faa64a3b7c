#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "core/error.h"
#include "core/philox.h"
#include "ingot/data.h"
#include "train/data/held_out.h"

namespace ingot {
namespace {

// Dropout draws from the same seed; this last word of the counter keeps them apart.
constexpr uint32_t batch_stream = 0xDA7A5EED;
constexpr uint32_t shuffle_stream = 0x5407F1E0;

// More notices a smaller change to the data, and costs more reads from a cold disk at the start.
constexpr int64_t sample_stretch_count = 256;
constexpr int64_t sample_stretch_length = 4096;

uint32_t low_word(uint64_t value) { return static_cast<uint32_t>(value); }
uint32_t high_word(uint64_t value) { return static_cast<uint32_t>(value >> 32); }

uint64_t random_below(uint64_t count, uint64_t seed, int64_t step, int64_t row) {
  const PhiloxWords words =
      philox(seed, {low_word(step), high_word(step), low_word(row), batch_stream});
  return (uint64_t{words[0]} << 32 | words[1]) % count;
}

/// Element `index` of a random permutation of the numbers below `count`, which is never stored.
/// A Feistel network permutes a larger power of four, and is repeated until it lands in the range.
uint64_t shuffled(uint64_t index, uint64_t count, uint64_t seed, uint64_t epoch) {
  constexpr uint32_t round_count = 8;
  const int half_bits = (static_cast<int>(std::bit_width(count)) + 1) / 2;
  const uint64_t mask = (uint64_t{1} << half_bits) - 1;
  do {
    uint64_t left = index >> half_bits;
    uint64_t right = index & mask;
    for (uint32_t round = 0; round < round_count; ++round) {
      const PhiloxWords words = philox(
          seed, {low_word(epoch), high_word(epoch), low_word(right), shuffle_stream + round});
      left = std::exchange(right, left ^ (words[0] & mask));
    }
    index = left << half_bits | right;
  } while (index >= count);
  return index;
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
    const int64_t rows_before = step * row_count + row;
    return context *
           shuffled(rows_before % window_count, window_count, seed, rows_before / window_count);
  };

  const int64_t first_row = row_count * share.index / share.count;
  const int64_t end_row = row_count * (share.index + 1) / share.count;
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

}  // namespace ingot
