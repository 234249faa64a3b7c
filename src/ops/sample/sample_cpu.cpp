// Each token that the filters keep waits for an exponentially distributed time, divided by its
// probability, and the first to finish is drawn. A token's time depends only on the seed, the draw
// and its id, so every device draws the same.

#include <cmath>
#include <limits>
#include <numeric>

#include "core/philox.h"
#include "kernels/adjust_logits.h"
#include "kernels/constants/draws.h"
#include "kernels/constants/numbers.h"
#include "kernels/draw_tokens.h"
#include "ops/sample/sample.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/simd.h"

namespace ingot::kernels {
namespace {

constexpr size_t chunk_length = slang::draws::chunk_length;
using slang::numbers::lowest_float;
constexpr float not_finite = -lowest_float;
constexpr float largest_drop = 32;

float penalised(const Draw& draw, float logit, uint32_t word) {
  using slang::draws::count_bits;
  const float bias =
      static_cast<float>(static_cast<int32_t>(word) >> count_bits) / slang::draws::bias_steps;
  const uint32_t count = word & ((1U << count_bits) - 1);
  if (count == 0) return logit + bias;
  const uint32_t times_drawn = count / 2;
  return (logit > 0 ? logit / draw.repetition_penalty : logit * draw.repetition_penalty) -
         (times_drawn > 0 ? draw.presence_penalty : 0) -
         static_cast<float>(times_drawn) * draw.frequency_penalty + bias;
}

/// Of how far each token's scaled logit lies below the largest: the most that top-k and top-p keep.
float filter(const Draw& draw, std::span<float> drops) {
  float limit = largest_drop;
  if (draw.top_k > 0 && draw.top_k < drops.size()) {
    std::ranges::nth_element(drops, drops.begin() + draw.top_k - 1);
    limit = drops[draw.top_k - 1];
    drops = {drops.begin(),
             std::ranges::remove_if(drops, [&](float it) { return it > limit; }).begin()};
  }
  if (draw.top_p >= 1) return limit;

  double total = 0;
  for (const float drop : drops) total += std::exp(-drop);
  // Tokens this light cannot together make up the share left out, and there are few others to sort.
  const double negligible = -std::log((1 - draw.top_p) * total / static_cast<double>(drops.size()));
  drops = {drops.begin(), std::ranges::remove_if(drops, [&](float it) {
                            return it > negligible && it > 0;
                          }).begin()};
  std::ranges::sort(drops);
  double kept = 0;
  for (const float drop : drops) {
    kept += std::exp(-drop);
    limit = drop;
    if (kept >= draw.top_p * total) break;
  }
  return limit;
}

int32_t draw_token(const Draw& draw, std::span<const float> logits, Scratch& scratch) {
  const float largest = simd::finite_maximum(logits.data(), logits.size());
  if (largest <= lowest_float || largest >= not_finite) return -1;
  auto winner = static_cast<int32_t>(std::ranges::find(logits, largest) - logits.begin());
  if (draw.temperature == 0) return winner;

  const auto drop_of = [&](float logit) {
    return logit > lowest_float ? (largest - logit) / draw.temperature : not_finite;
  };
  float* drops = scratch.floats(logits.size());
  size_t count = 0;
  for (const float logit : logits) {
    if (drop_of(logit) < largest_drop) drops[count++] = drop_of(logit);
  }
  float limit = filter(draw, {drops, count});
  if (draw.min_p > 0) limit = std::min(limit, -std::log(draw.min_p));

  const uint64_t seed = uint64_t{draw.seed_high} << 32 | draw.seed_low;
  double earliest = std::numeric_limits<double>::infinity();
  for (uint32_t id = 0; id < logits.size(); ++id) {
    const float drop = drop_of(logits[id]);
    if (drop > limit) continue;
    const double share = (philox(seed, {id / 4, 0, 0, draw.number})[id % 4] + 0.5) * 0x1p-32;
    // The time is at least this, which rules out most tokens without a logarithm.
    if (share * (1 + drop) >= earliest) continue;
    const double time = -std::log1p(-share) * std::exp(drop);
    if (time < earliest) std::tie(earliest, winner) = std::pair(time, static_cast<int32_t>(id));
  }
  return winner;
}

}  // namespace

void run_on_host(const AdjustLogits& arguments, ThreadPool& threads) {
  const size_t size = arguments.vocabulary.size;
  const size_t padded_size = arguments.vocabulary.chunk_count * chunk_length;
  threads.for_each(arguments.vocabulary.row_count, 1, [&](size_t row, Scratch& /*scratch*/) {
    const Draw& draw = elements<Draw>(arguments.draws)[row];
    if (!draw.is_wanted) return;
    float* logits = elements<float>(arguments.adjusted) + row * padded_size;
    copy_floats(arguments.logits, row * arguments.stride, size, logits);
    const uint32_t* counts = elements<uint32_t>(arguments.counts) + draw.sequence * size;
    for (size_t id = 0; id < (draw.is_penalised ? size : 0); ++id) {
      logits[id] = penalised(draw, logits[id], counts[id]);
    }
    for (size_t id = 0; id < size; ++id)
      logits[id] = logits[id] < not_finite ? logits[id] : not_finite;
    const uint32_t* mask = elements<uint32_t>(arguments.masks) + draw.sequence * ((size + 31) / 32);
    for (size_t id = 0; id < (draw.is_masked ? size : 0); ++id) {
      if ((mask[id / 32] >> id % 32 & 1) == 0) logits[id] = lowest_float;
    }
  });
}

void run_on_host(const DrawTokens& arguments, ThreadPool& threads) {
  const size_t size = arguments.vocabulary.size;
  const size_t padded_size = arguments.vocabulary.chunk_count * chunk_length;
  threads.for_each(arguments.vocabulary.row_count, 1, [&](size_t row, Scratch& scratch) {
    const Draw& draw = elements<Draw>(arguments.draws)[row];
    if (!draw.is_wanted) return;
    const int32_t token =
        draw_token(draw, {elements<float>(arguments.adjusted) + row * padded_size, size}, scratch);
    elements<int32_t>(arguments.tokens)[row] = token;
    if (draw.is_penalised && token >= 0) {
      elements<uint32_t>(arguments.counts)[draw.sequence * size + token] += 2;
    }
  });
}

void run_on_host(const FeedTokens& arguments, ThreadPool& /*threads*/) {
  const int32_t* ids = elements<int32_t>(arguments.ids);
  std::transform(ids, ids + arguments.count, elements<int32_t>(arguments.fed), [&](int32_t id) {
    return id >= 0 ? id : elements<int32_t>(arguments.tokens)[-1 - id];
  });
}

}  // namespace ingot::kernels
