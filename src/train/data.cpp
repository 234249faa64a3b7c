#include "ingot/data.h"

#include <algorithm>

#include "core/error.h"
#include "core/philox.h"

namespace ingot {
namespace {

// One token to read and one to predict.
constexpr size_t least_held_out = 2;

// Dropout draws from the same seed; this last word of the counter keeps the two apart.
constexpr uint32_t batch_stream = 0xDA7A5EED;

size_t training_size(size_t count) {
  return std::min(count * 9 / 10, count - std::min(count, least_held_out));
}

}  // namespace

TextData::TextData(std::string name, std::vector<int32_t> ids)
    : name_(std::move(name)), ids_(std::move(ids)), split_(training_size(ids_.size())) {}

void TextData::require_context(int64_t context) const {
  if (std::ssize(training()) > context) return;
  const std::string kept = std::ssize(ids_) > context
                               ? ", " + std::to_string(split_) + " after holding out a tenth"
                               : "";
  fail(
      "{} has {} tokens{}; a context of {} needs at least {}. Use more text or a smaller "
      "--context.",
      name_, ids_.size(), kept, context, context + 1);
}

Batch TextData::batch(uint64_t seed, int64_t step, int64_t row_count, int64_t context) const {
  require_context(context);
  Batch batch;
  batch.inputs.reserve(row_count * context);
  batch.targets.reserve(row_count * context);
  for (uint32_t row = 0; row < row_count; ++row) {
    const PhiloxWords words = philox(
        seed, {static_cast<uint32_t>(step), static_cast<uint32_t>(step >> 32), row, batch_stream});
    const uint64_t start = (uint64_t{words[0]} << 32 | words[1]) % (split_ - context);
    const auto window = ids().subspan(start, context + 1);
    batch.inputs.insert(batch.inputs.end(), window.begin(), window.end() - 1);
    batch.targets.insert(batch.targets.end(), window.begin() + 1, window.end());
  }
  return batch;
}

}  // namespace ingot
